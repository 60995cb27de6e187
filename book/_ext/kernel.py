"""Adjust the kernel that runs the chapters for the pages."""

import os

from myst_nb.core.execute.inline import NotebookClientInline
from sphinx.application import Sphinx


def setup(app: Sphinx) -> dict[str, bool]:
    # Whether a progress bar appears depends on the speed of the machine. The kernels inherit this.
    os.environ["TQDM_DISABLE"] = "1"
    # After a cell that ends in a semicolon, IPython would swallow the value of an {eval} role.
    evaluate = NotebookClientInline.eval_variable
    NotebookClientInline.eval_variable = lambda client, expression: evaluate(client, f"display({expression})")
    return {"parallel_read_safe": True, "parallel_write_safe": True}
