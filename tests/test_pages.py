"""Open the built book from disk in headless Chromium, as a reader would: ``make book test-pages``."""

import re
import shutil
import socket
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from tests.browsing import SITE, chromium, download
from tests.record import ROOT, code_cells, each_chapter, pages

pytestmark = pytest.mark.pages

# Named from the sources, so that a page missing from the build fails and a stale one is ignored.
PAGES = [page.relative_to(ROOT).with_suffix(".html").as_posix() for page in pages()]
PAGES += ["genindex.html", "search.html"]

RAW_TEX = re.compile(r"\\[a-zA-Z]{2,}|\\[(\[]|\$\$|\$[^\s$][^$]*\$|[_^]\{")
PROSE = """() => {
    const body = document.body.cloneNode(true);
    body.querySelectorAll("pre, code, script, style, mjx-container").forEach(node => node.remove());
    return body.textContent;
}"""
UNFOLD = """() => {
    document.querySelectorAll("article details").forEach(node => node.open = true);
    document.querySelectorAll(".toggle-hidden").forEach(node => node.classList.remove("toggle-hidden"));
}"""
PHONES, DESKTOP = (360, 390), 1280
# From where things are drawn, and not from the class that the book's own script gives.
CLIPPED = """async () => {
    for (let frame = 0; frame < 6; frame++) await new Promise(requestAnimationFrame);
    return [...document.querySelectorAll("article :is(mjx-math, table)")].flatMap(node => {
        const own = node.getBoundingClientRect();
        for (let box = node.parentElement; box; box = box.parentElement) {
            const {left, right} = box.getBoundingClientRect(), overflow = getComputedStyle(box).overflowX;
            if (overflow == "visible" || (own.left > left - 3 && own.right < right + 3)) continue;
            const cue = overflow == "auto" && getComputedStyle(box, "::before").content.includes("scroll");
            return [{maths: node.tagName != "TABLE", cue, text: node.parentElement.textContent.slice(0, 60)}];
        }
        return [];
    });
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def tab(browser):
    with browser.new_context(viewport={"width": PHONES[0], "height": 800}) as context:
        yield context.new_page()


@pytest.fixture(scope="module")
def site_copy(browser, tmp_path_factory):
    return shutil.copytree(SITE, tmp_path_factory.mktemp("site") / "html")


@cache
def anchors(path):
    return {tag["id"] for tag in BeautifulSoup(path.read_bytes(), "html.parser").select("[id]")}


def leads_somewhere(url):
    parts = urlsplit(url)
    path = Path(url2pathname(parts.path))
    return path.is_file() and (not parts.fragment or unquote(parts.fragment) in anchors(path))


def faults(tab, path):
    """What is wrong with a page, as a list of instances under each kind of fault found."""
    remote, failed, errors = [], [], []

    def refuse(route):
        remote.append(route.request.url)
        route.abort()

    tab.route(re.compile("^(?!file:)"), refuse)
    tab.on("requestfailed", lambda request: failed.append(request.url))
    tab.on("pageerror", lambda error: errors.append(error.message))
    tab.on("console", lambda message: message.type == "error" and errors.append(message.text))
    tab.goto(path.as_uri())
    tab.evaluate("async () => { await window.MathJax?.startup?.promise; }")
    tab.add_style_tag(content="* {transition: none !important}")  # a sliding sidebar changes the widths
    tab.evaluate(UNFOLD)
    tab.evaluate("async () => { await document.fonts.ready; }")

    def each(selector, expression):
        return tab.eval_on_selector_all(selector, f"nodes => nodes.map(node => {expression})")

    images = each("img", "[node.src, node.alt, node.naturalWidth]")
    clipped, too_wide, needless = {}, [], []
    for width in (*PHONES, DESKTOP):
        tab.set_viewport_size({"width": width, "height": 800})
        clipped[width] = tab.evaluate(CLIPPED)
        cues = tab.locator(".scrolls:visible").count()
        needless += [width] * (cues > len(clipped[width]))
        too_wide += [width] * (tab.evaluate("document.documentElement.scrollWidth") > width)
    found = {
        "raw TeX": RAW_TEX.findall(tab.evaluate(PROSE)),
        # MathJax shows an unknown command in red, and does not count it as an error.
        "MathJax error": each("merror, mtext[mathcolor=red]", "node.textContent"),
        "broken image": [source for source, _, pixels in images if not pixels],
        # Sphinx fills a missing alt text with the image's file name.
        "no alt text": [source for source, alt, _ in images if re.fullmatch(r"\s*|\S+\.\w+", alt)],
        "broken link": [
            url
            for url in each("a[href]", "node.href")
            if url.startswith("file:") and not leads_somewhere(url)
        ],
        "missing file": [url for url in failed if url not in remote],
        "remote request": remote,
        "sideways scrolling": too_wide,
        "clipped with no cue": [
            (width, box["text"]) for width, boxes in clipped.items() for box in boxes if not box["cue"]
        ],
        "maths clipped on a desktop": [box["text"] for box in clipped[DESKTOP] if box["maths"]],
        "needless cue": needless,
        "console error": errors,
    }
    return {kind: instances for kind, instances in found.items() if instances}


def search(tab, site, word):
    tab.goto(f"{(site / 'search.html').as_uri()}?q={word}")
    expect(tab.locator("#search-results .search-summary")).to_contain_text(
        re.compile("finished|did not match")
    )
    return tab.locator("#search-results li > a").all_inner_texts()


@pytest.mark.parametrize("page", PAGES)
def test_page_has_no_fault(tab, page):
    assert faults(tab, SITE / page) == {}


def test_search_finds_leverage_and_the_api_and_not_nonsense(tab):
    assert "API of tcbook" in search(tab, SITE, "API")[:3]
    assert search(tab, SITE, "leverage")
    assert not search(tab, SITE, "qzxjvkw")


@each_chapter
def test_chapter_offers_its_notebook(tab, chapter, tmp_path):
    notebook = download(tab, chapter, tmp_path)
    assert notebook.name == f"{chapter.stem}.ipynb"
    assert [cell.source for cell in code_cells(notebook)] == [cell.source for cell in code_cells(chapter)]


def spoil(site, name, html):
    """Write a copy of the front page with something added to it."""
    text = (site / "book" / "index.html").read_text(encoding="utf-8")
    mathjax = next(site.rglob("tex-chtml.js")).as_uri()
    if "tex-chtml.js" not in text:
        html += f'<script src="{mathjax}"></script>'
    page = site / "book" / f"{name}.html"
    page.write_text(text.replace("</article>", f"{html}</article>"), encoding="utf-8")
    return page


def display(terms):
    return rf'<div class="math">\[{"x + " * terms} x\]</div>'


def solution(html):
    return f'<div class="dropdown admonition"><p class="admonition-title">Solution</p>{html}</div>'


@pytest.mark.parametrize(
    ("html", "kinds"),
    [
        (r'<span class="math">\(\boldsymbol{\alpha}^{2}\)</span> <code>$\alpha$</code>', set()),
        ("<p>a stray $x$</p>", {"raw TeX"}),
        (r"<details><p>a folded \alpha</p></details>", {"raw TeX"}),
        (r'<span class="math">\(x^1^2\)</span>', {"MathJax error"}),
        (r'<span class="math">\(\undefinedmacro\)</span>', {"MathJax error"}),
        ('<img src="absent.png" alt="A plot">', {"broken image", "missing file", "console error"}),
        ('<img src="../_static/file.png">', {"no alt text"}),
        ('<img src="../_static/file.png" alt="../_static/file.png">', {"no alt text"}),
        ('<a href="absent.html">link</a>', {"broken link"}),
        ('<a href="index.html#absent">link</a>', {"broken link"}),
        ('<script src="absent.js"></script>', {"missing file", "console error"}),
        ("<script>undeclared</script>", {"console error"}),
        (solution(display(12)), set()),
        (
            solution(display(12)) + "<style>.scrolls::before {content: none !important}</style>",
            {"clipped with no cue"},
        ),
        ('<div class="scrolls">narrow</div>', {"needless cue"}),
        (solution(display(50)), {"maths clipped on a desktop"}),
        ('<details><div style="width: 500px">wide</div></details>', {"sideways scrolling"}),
    ],
)
def test_each_check_can_fail(tab, site_copy, tmp_path, html, kinds):
    assert set(faults(tab, spoil(site_copy, tmp_path.name, html))) == kinds


def test_a_request_over_the_network_is_noticed(tab, site_copy):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/script.js"
        page = spoil(site_copy, "remote", f'<script src="{url}"></script>')
        assert faults(tab, page) == {
            "remote request": [url],
            "console error": ["Failed to load resource: net::ERR_FAILED"],
        }
