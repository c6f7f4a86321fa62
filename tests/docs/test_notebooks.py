from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_its_figures(path, request, tmp_path, monkeypatch):
    if "cts.fetch" in path.read_text():
        request.getfixturevalue("data")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = NotebookClient(nbformat.read(path, 4), timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    drawn = [cell for cell in notebook.cells if cell.cell_type == "code" and "cts.plots" in cell.source]
    assert drawn
    assert all("image/png" in cell.outputs[-1]["data"] for cell in drawn)
