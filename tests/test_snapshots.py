"""The snapshots are those of today's chapters, and nbval notices when a printed number moves."""

import os
import subprocess
import sys

import pytest

from tests.record import ROOT, SNAPSHOTS, chapters, code_cells, each_chapter, record, snapshot_path

HEADER = """\
---
jupytext:
  text_representation: {extension: .md, format_name: myst}
kernelspec: {display_name: Python 3, language: python, name: python3}
---
"""


def write_chapter(folder, *cells):
    chapter = folder / "chapter.md"
    chapter.write_text(HEADER + "".join(f"\n```{{code-cell}} ipython3\n{cell}\n```\n" for cell in cells))
    return chapter


@each_chapter
def test_snapshot_has_its_chapters_code_and_was_run(chapter):
    remedy = f"run: make snapshots CHAPTERS={chapter.relative_to(ROOT)}"
    assert snapshot_path(chapter).exists(), remedy
    recorded = code_cells(snapshot_path(chapter))
    assert [cell.source for cell in recorded] == [cell.source for cell in code_cells(chapter)], remedy
    assert all(cell.execution_count for cell in recorded), remedy


def test_every_snapshot_has_a_chapter():
    assert set(SNAPSHOTS.rglob("*.ipynb")) <= {snapshot_path(chapter) for chapter in chapters()}


def test_nbval_fails_when_a_printed_number_changes(tmp_path, monkeypatch):
    library = tmp_path / "library.py"
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{ROOT}")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # the library is rewritten within a second
    chapter = write_chapter(
        tmp_path,
        "import matplotlib.pyplot as plt\nfrom library import coverage",
        "plt.plot([0, coverage]);",
        "print(f'{coverage:.3f}')",
        "round(coverage, 3)",
        ":tags: [raises-exception]\nint('one')",
    )
    snapshot = tmp_path / "chapter.ipynb"
    library.write_text("coverage = 0.951")
    record(chapter, snapshot)

    def replay(coverage):
        library.write_text(f"coverage = {coverage}")
        settings = ["-c", ROOT / "pyproject.toml", "--rootdir", tmp_path, "-p", "tests.conftest"]
        command = [sys.executable, "-m", "pytest", *settings, snapshot]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    assert " 5 passed" in replay(0.9510001)  # digits that were not printed are free to move
    report = replay(0.952)
    assert "2 failed, 3 passed" in report
    assert report.count("Cell outputs differ") >= 2


@pytest.mark.parametrize(
    ("cell", "complaint"),
    [("import warnings\nwarnings.warn('mind')", "stderr"), ("open('data.csv', 'w').close()", "data.csv")],
)
def test_recorder_refuses_a_chapter_that_warns_or_leaves_files(tmp_path, cell, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        record(write_chapter(tmp_path, cell), tmp_path / "chapter.ipynb")
    assert not (tmp_path / "chapter.ipynb").exists()
