"""Set how the chapters are run for the pages."""

import os

from myst_nb.core.execute.inline import NotebookClientInline
from sphinx.application import Sphinx
from sphinx_proof.domain import ProofDomain


def run_two_at_a_time(app: Sphinx) -> None:
    """Jupyter Book has no option for it. These two extensions keep no state, but do not say so."""
    app.parallel = 2
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")  # or they fight
    for name in ("sphinx-mathjax-offline", "sphinx_multitoc_numbering"):
        app.extensions[name].parallel_read_safe = True
    ProofDomain.merge_domaindata = lambda *_: None  # it has none; its theorems are merged elsewhere


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", run_two_at_a_time)
    # Whether a progress bar appears depends on the speed of the machine. The kernels inherit this.
    os.environ["TQDM_DISABLE"] = "1"
    # After a cell that ends in a semicolon, IPython would swallow the value of an {eval} role.
    evaluate = NotebookClientInline.eval_variable
    NotebookClientInline.eval_variable = lambda client, expression: evaluate(client, f"display({expression})")
    return {"parallel_read_safe": True, "parallel_write_safe": True}
