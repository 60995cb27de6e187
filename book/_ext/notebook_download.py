"""Offer each executable page as a notebook in its download menu.

The theme does so by itself only where a launch service such as Binder is configured, and then with a
plain link, at which a browser shows the JSON instead of saving it. So the page carries the notebook.
"""

import re
from base64 import b64encode
from pathlib import Path, PurePosixPath
from typing import Any

import jupytext
from sphinx.application import Sphinx

TITLE = re.compile(r"^# .*$", re.MULTILINE)
LINK_TO_A_PAGE = re.compile(r"\[([^\[\]]+)\]\([\w./-]+\.md(?:#[\w.-]+)?\)")
INSTALL = 'To run this chapter in JupyterLab, first run `pip install ".[notebooks]"` in a clone of tcbook.'


def with_install(text: str) -> str:
    return TITLE.sub(lambda title: f"{title[0]}\n\n*{INSTALL}*", text, count=1)


def name_the_install(app: Sphinx, page: str, source: list[str]) -> None:
    if source[0].startswith("---\njupytext:"):
        source[0] = with_install(source[0])


def offer_notebook(app: Sphinx, page: str, template: str, context: dict[str, Any], doctree: Any) -> None:
    if "kernelspec" not in app.env.metadata.get(page, {}):
        return
    text = with_install(Path(app.env.doc2path(page)).read_text(encoding="utf-8"))
    notebook = jupytext.reads(text, "md:myst")
    for cell in notebook.cells:
        if cell.cell_type == "markdown":  # the other pages are not there to link to
            cell.source = LINK_TO_A_PAGE.sub(r"\1", cell.source)
    del notebook.metadata["jupytext"]  # the download stands alone, with no Markdown twin
    content = b64encode(jupytext.writes(notebook, "ipynb").encode()).decode()
    name = f"{PurePosixPath(page).name}.ipynb"
    link = f"{{download: '{name}', href: 'data:application/x-ipynb+json;base64,{content}'}}"
    button = {
        "type": "javascript",
        "javascript": f"Object.assign(document.createElement('a'), {link}).click()",
        "text": ".ipynb",
        "icon": "fas fa-code",
        "tooltip": "Download notebook file",
        "label": "download-notebook-button",
    }
    menu = next(group for group in context["header_buttons"] if group["label"] == "download-buttons")
    menu["buttons"].insert(0, button)


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", name_the_install)
    app.connect("html-page-context", offer_notebook, priority=600)  # after the theme has built the menu
    return {"parallel_read_safe": True, "parallel_write_safe": True}
