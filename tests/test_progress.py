import re

import nbformat
import pytest
from nbclient import NotebookClient

import tcbook
from tcbook import progress
from tcbook.simulate import Design


@pytest.mark.parametrize(("asked", "shown"), [(None, False), (False, False), (True, True)])
def test_the_bar_is_silent_unless_watched(capsys, asked, shown):
    tcbook.complete(Design((6, 5, 4), 2, 1.0).draw(0).observations, 2, progress=asked)
    assert ("Fitting" in capsys.readouterr().err) == shown


def test_the_bar_names_the_stage_and_the_rank(capsys, monkeypatch):
    class Eager(progress.tqdm):
        def __init__(self, **options):
            super().__init__(mininterval=0, **options)

    monkeypatch.setattr(progress, "tqdm", Eager)
    tcbook.complete(Design((12, 10, 8), 2, 1.0).draw(0).observations, progress=True)
    assert re.search(r"Finding components, rank 2: \d+ steps", capsys.readouterr().err)


def test_in_a_notebook_the_bar_is_not_red_and_leaves_nothing():
    code = "import numpy, tcbook; tcbook.complete(numpy.ones((4, 4, 4)), progress=True);"
    notebook, seen = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), []

    class Watching(NotebookClient):
        def process_message(self, message, *others):
            seen.append(message["content"].get("data", {}).get("text/plain", ""))
            return super().process_message(message, *others)

    Watching(notebook).execute()
    assert any("Fitting" in text for text in seen)
    assert [(output.output_type, output.data) for output in notebook.cells[0].outputs] == [
        ("display_data", {})
    ]
