"""Runs the manual's notebook in a real kernel."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parent.parent / "docs" / "notebook.ipynb"


def test_the_notebook_shows_progress_a_sheet_and_a_frame_and_leaves_no_files(tmp_path, monkeypatch):
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # Neither a kernel nor a history of the user's own.
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    (folder := tmp_path / "work").mkdir()
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": folder}}).execute()
    _, sheet, frame, awaited = (cell.outputs for cell in notebook.cells if cell.cell_type == "code")
    assert "░ Running new" in "".join(output.get("text", "") for output in sheet)
    assert "<svg" in sheet[-1].data["text/html"]
    assert "▲ better" in sheet[-1].data["text/plain"]
    assert "50 + 50" in frame[-1].data["text/html"]
    assert awaited[-1].data["text/plain"] == "'better'"
    assert list(folder.iterdir()) == []
