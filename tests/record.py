"""Record what the chapters print, for nbval to replay: ``python -m tests.record [chapter.md ...]``.

nbval compares nothing in a cell that has no execution count, so a chapter merely converted to a notebook
would pass with any library. A snapshot holds the chapter's code cells, executed, with their text outputs.
"""

import os
import sys
import tempfile
from pathlib import Path

import jupytext
import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[1]
BOOK = ROOT / "book"
SNAPSHOTS = ROOT / "tests" / "snapshots"

# For the kernels that record and replay. Whether a bar appears depends on the speed of the machine.
os.environ["TQDM_DISABLE"] = "1"

# Pixels vary with the fonts, and HTML repeats the plain text with random ids.
UNCOMPARED = ("image/png", "image/jpeg", "image/svg+xml", "text/html")


def code_cells(path):
    return [cell for cell in jupytext.read(path).cells if cell.cell_type == "code"]


def pages():
    return sorted(page for page in BOOK.rglob("*.md") if ".ipynb_checkpoints" not in page.parts)


def chapters():
    """The pages that have code to run."""
    return [page for page in pages() if "kernelspec" in jupytext.read(page).metadata]


each_chapter = pytest.mark.parametrize("chapter", chapters(), ids=lambda path: str(path.relative_to(BOOK)))


def snapshot_path(chapter):
    return SNAPSHOTS / chapter.resolve().relative_to(BOOK).with_suffix(".ipynb")


def record(chapter, snapshot):
    """Run a chapter in an empty folder, and write its snapshot."""
    notebook = nbformat.v4.new_notebook()
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    for number, cell in enumerate(code_cells(chapter)):
        # These tags change how a cell is checked; the others only change how it looks.
        tags = sorted({"raises-exception", "nbval-ignore-output"}.intersection(cell.metadata.get("tags", [])))
        metadata = {"tags": tags} if tags else {}
        notebook.cells.append(nbformat.v4.new_code_cell(cell.source, id=f"cell-{number}", metadata=metadata))

    with tempfile.TemporaryDirectory() as folder:
        resources = {"metadata": {"path": folder}}
        NotebookClient(notebook, resources=resources, record_timing=False, coalesce_streams=True).execute()
        if litter := [path.name for path in Path(folder).iterdir()]:
            raise RuntimeError(f"{chapter} leaves {litter} in the reader's folder. Use a temporary folder.")

    del notebook.metadata["language_info"]  # names the Python version
    for cell in notebook.cells:
        cell.outputs = [output for output in cell.outputs if _keep_text(output, chapter)]
    snapshot.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, snapshot)


def _keep_text(output, chapter):
    """Strip an output of all that nbval does not compare, and tell whether anything is left."""
    if output.get("name") == "stderr":
        raise RuntimeError(f"{chapter} writes to stderr, which stops the book's build:\n{output.text}")
    if "traceback" in output:
        output.traceback = []  # holds the paths of the recording machine
    if "data" not in output:
        return True
    output.data = {kind: content for kind, content in output.data.items() if kind not in UNCOMPARED}
    output.metadata = {}
    return bool(output.data)


if __name__ == "__main__":
    for page in [Path(name) for name in sys.argv[1:]] or chapters():
        print(f"Recording {page}", flush=True)
        record(page, snapshot_path(page))
