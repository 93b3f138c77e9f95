import nbformat
import pytest

from tilingqc.explorer.launch import write_explorer_notebook
from tilingqc.workflows.request import ReadRequest

REQUEST = ReadRequest(["it's"], group="007")
ARGUMENTS = {"name": "b", "window": 500}


@pytest.fixture
def notebook_path(tmp_path):
    return write_explorer_notebook(REQUEST, ARGUMENTS, tmp_path)


def test_parameter_cell_reproduces_arguments(notebook_path):
    namespace = {}
    exec(nbformat.read(notebook_path, 4).cells[1].source, namespace)
    assert namespace["files"] == {"inputs": ["it's"], "group": "007"}
    assert namespace["start"] == ARGUMENTS


def test_identical_notebook_is_reused(notebook_path, tmp_path):
    assert write_explorer_notebook(REQUEST, ARGUMENTS, tmp_path) == notebook_path


def test_edited_notebook_is_not_overwritten(notebook_path, tmp_path):
    notebook = nbformat.read(notebook_path, 4)
    notebook.cells.append(nbformat.v4.new_code_cell("user_edit"))
    nbformat.write(notebook, notebook_path)
    assert write_explorer_notebook(REQUEST, ARGUMENTS, tmp_path) != notebook_path
    assert "user_edit" in notebook_path.read_text("utf-8")
