from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
# What each must leave behind, and a word that its output must hold.
EXPECTED = {
    "map_a_bay": ("work/bay/change/report.html", "removed"),
    "fine_tune": ("work/fine_tune/maps/other_bay_my-coast.tif", "fine-tuned"),
    "whitecaps_and_sea_state": ("work/cruise/out/project.qgz", "beaufort_probability"),
}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_from_top_to_bottom(path, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / ".ipython"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    notebook = nbformat.read(path, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "clear its outputs first"
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    file, word = EXPECTED[path.stem]
    shown = str([cell.get("outputs") for cell in notebook.cells])
    assert (tmp_path / file).exists() and word in shown and "image/png" in shown
    assert "Warning" not in shown
