"""Turn the chapters' plain Markdown links into references to the API and citations.

JupyterLab shows a Sphinx role as its key, but follows a link. So the chapters hold links, and the build
rewrites them into roles, which Sphinx checks.
"""

import re

from docutils import nodes
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment

API_LINK = re.compile(r"\[`([^`]+)`\]\([\w./-]*api\.md#([\w.]+)\)")
CITATION = re.compile(r"\[([^\[\]]+)\]\([\w./]*bibliography\.md#(\w+)\)")
VERBATIM = re.compile(r"(^```\w+$.*?^```$)", re.MULTILINE | re.DOTALL)  # a code block, and no directive


def rewrite_links(app: Sphinx, page: str, source: list[str]) -> None:
    parts = VERBATIM.split(source[0])
    parts[::2] = (CITATION.sub(_cite, API_LINK.sub(r"{py:obj}`\1 <\2>`", part)) for part in parts[::2])
    source[0] = "".join(parts)


def _cite(link: re.Match[str]) -> str:
    # "Bro (1997)" is part of a sentence, and "Bro, 1997" stands in brackets.
    style = "t" if link[1].endswith(")") else "alp"
    return f"{{cite:{style}}}`{link[2]}`"


def resolve_docstring_name(
    app: Sphinx, env: BuildEnvironment, node: pending_xref, text: nodes.Element
) -> nodes.Element | None:
    """Link a name in a docstring if it is one of ours. Other libraries' types and parameters stay text."""
    if node["refdomain"] != "py" or node.get("refexplicit"):
        return None
    for owner in ("tcbook.Completion", "tcbook"):
        name = f"{owner}.{node['reftarget']}"
        if link := env.domains["py"].resolve_xref(env, node["refdoc"], app.builder, "obj", name, node, text):
            return link
    return text


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", rewrite_links)
    app.connect("missing-reference", resolve_docstring_name)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
