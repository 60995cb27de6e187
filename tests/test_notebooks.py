"""The chapters run and read as notebooks, downloaded or in a clone: ``make book test-notebooks``."""

import os
import re
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import nbformat
import pytest
from playwright.sync_api import expect

from tests.browsing import chromium, download
from tests.record import BOOK, ROOT, chapters, each_chapter

pytestmark = pytest.mark.pages

INLINE_VALUE = re.compile(r"\{eval\}`([^`]+)`")
ROLE = re.compile(r"\{([\w:]+)\}`([^`]+)`")
SHORT_CHAPTER = BOOK / "paper" / "initialization.md"
# What its cells print, and the sentence that quotes it.
NUMBERS = {
    r"diagonal kept: (\d\.\d+)": "The obvious move has an error of {}.",
    r"error of the start: (\d\.\d+)": "The start has a relative error of {}:",
    r"too few in (\d+%)": "That happens in {} of the trials.",
}


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        yield browser.new_page(viewport={"width": 1280, "height": 900})


@pytest.fixture(scope="module")
def downloads(tab, tmp_path_factory):
    """For each chapter, its notebook in a folder of its own, and the install that its page names."""
    found = {}
    for chapter in chapters():
        notebook = download(tab, chapter, tmp_path_factory.mktemp(chapter.stem))
        found[chapter] = notebook, tab.locator("article code", has_text="pip install").first.inner_text()
    return found


@pytest.fixture(scope="module")
def reader(downloads, tmp_path_factory):
    """The programs of a new environment that has had that install, and no other."""
    (install,) = {install for _, install in downloads.values()}
    folder = tmp_path_factory.mktemp("reader")
    clone = shutil.copytree(ROOT, folder / "clone", ignore=shutil.ignore_patterns(".*", "_build"))
    venv.create(folder / "env", with_pip=True)
    program, *arguments = shlex.split(install)
    subprocess.run([folder / "env" / "bin" / program, *arguments], cwd=clone, check=True)
    return folder / "env" / "bin"


def activated(programs):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return environment | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}


def run_with_its_prose(path, programs):
    """Run a notebook, and evaluate each number of its prose where it stands."""
    notebook = nbformat.read(path, 4)
    notebook.cells = [
        cell
        if cell.cell_type == "code"
        else nbformat.v4.new_code_cell("\n".join(INLINE_VALUE.findall(cell.source)))
        for cell in notebook.cells
    ]
    nbformat.write(notebook, copy := path.with_name("with-prose.ipynb"))
    command = [programs / "jupyter", "execute", copy.name]
    return subprocess.run(command, cwd=path.parent, env=activated(programs), capture_output=True, text=True)


@pytest.fixture(scope="module")
def runs(downloads, reader):
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        yield {name: pool.submit(run_with_its_prose, path, reader) for name, (path, _) in downloads.items()}


@contextmanager
def jupyterlab(command, environment, folder):
    """Start a server, whose command line is made from its options, and yield a maker of its addresses."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex()
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--LabApp.news_url="]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    options += ["--LabApp.extension_manager=readonly"]
    private = {f"JUPYTER_{kind}_DIR": str(folder / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    with subprocess.Popen(
        command(options),
        cwd=ROOT,
        env=environment | private | {"JUPYTER_TOKEN": token},
        stdout=(folder / "server.log").open("w"),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as server:
        try:
            assert any("is running at" in line for line in server.stderr), "JupyterLab did not start."
            yield lambda path: f"http://127.0.0.1:{port}/lab/tree/{path}?token={token}"
        finally:
            os.killpg(server.pid, signal.SIGTERM)


def run_in_lab(tab, address):
    """Run all cells of the short chapter, and check that its prose shows what its cells print."""
    tab.goto(address)
    expect(tab.get_by_text(re.compile(r"Python 3.*\| Idle"))).to_be_visible(timeout=120_000)
    notebook = tab.locator(".jp-Notebook:visible")
    prose = notebook.locator(".jp-MarkdownCell .myst")
    expect(prose.last).to_contain_text("Exercise 3", timeout=60_000)  # it evaluates only what it has drawn
    tab.get_by_role("menuitem", name="Run", exact=True).click()
    tab.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
    expect(notebook.locator(".jp-OutputArea").last).to_contain_text("on the diagonal", timeout=300_000)

    printed = "\n".join(notebook.locator(".jp-OutputArea").all_text_contents())
    for output, sentence in NUMBERS.items():
        expect(notebook).to_contain_text(sentence.format(re.search(output, printed)[1]))
    text = "\n".join(prose.all_text_contents())
    assert "Cai et al. (2019)" in text
    assert not re.findall(r"\{(?:eval|eq|prf|cite|py)\b|f\"|`|initialization-\w+|Unknown \w+", text)
    return notebook


def test_chapter_runs_in_jupyterlab_and_leads_to_the_next(tab, tmp_path):
    book = shutil.copytree(BOOK, tmp_path / "book")  # JupyterLab saves by itself

    def make_lab(options):
        return ["make", "lab", f"LAB_FOLDER={book}", f"LAB_OPTIONS={shlex.join(options)}"]

    with jupyterlab(make_lab, dict(os.environ), tmp_path) as address:
        notebook = run_in_lab(tab, address(SHORT_CHAPTER.relative_to(BOOK).as_posix()))
        notebook.locator("p", has_text="Next:").get_by_role("link").click()
        expect(notebook.get_by_role("heading", level=1)).to_contain_text("Gradient descent", timeout=60_000)


def test_download_reads_properly_in_the_readers_jupyterlab(tab, downloads, reader, tmp_path):
    path, _ = downloads[SHORT_CHAPTER]

    def lab(options):
        return [reader / "jupyter-lab", *options, path.parent]

    with jupyterlab(lab, activated(reader), tmp_path) as address:
        run_in_lab(tab, address(path.name))


@each_chapter
def test_download_stands_alone(chapter, downloads):
    path, install = downloads[chapter]
    prose = "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown")
    assert install in prose
    assert not re.findall(r"\]\((?!https://)[^)]*\)", prose), "a link to a file that is not there"
    labels = re.findall(r"\$\$ \(([\w-]+)\)", prose) + re.findall(r":label: ([\w-]+)", prose)
    for role, target in ROLE.findall(prose):
        assert role == "eval" or (role in ("eq", "prf:ref") and target in labels), (role, target)


@each_chapter
def test_download_runs(chapter, runs):
    result = runs[chapter].result()
    assert result.returncode == 0, result.stderr
