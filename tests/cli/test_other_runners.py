"""The same notebooks with no nbflow runner."""

import re

import nbformat
import pytest
from harness import PAYMENT, SETUP, WORKFLOW

RUNNERS = {
    "nbclient": ["jupyter", "execute", "demo.ipynb"],
    "nbconvert": ["nbconvert", "--execute", "--to", "notebook", "demo.ipynb"],
    "papermill": ["papermill", "demo.ipynb", "out.ipynb"],
}
FAULTS = {
    "error": ("%%step bad\nx = 1\n\nx / 0", r"line 4"),
    "syntax error": ("%%step bad\nx = 1\nx +", r"line 3"),
    "bad option": ("%%step bad --puer\nx = 1", r"--puer"),
}


def execute(project, runner):
    module, *words = RUNNERS[runner]
    return project.shell(*words, module=module)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_the_runner_at_the_right_line(project, runner, fault):
    cell, expected = FAULTS[fault]
    project.write([SETUP, WORKFLOW, cell, "count('later')"])
    done = execute(project, runner)
    assert done.code != 0
    assert re.search(expected, re.sub(r"\x1b\[[0-9;]*m", "", done.text))
    assert project.count("later") == 0


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_wait_fails_the_runner_and_the_same_command_goes_on(project, runner):
    project.write(PAYMENT)
    stop = execute(project, runner)
    assert (stop.code != 0, project.request in stop.text, project.count("pay")) == (True, True, 0)
    project.approve()
    assert execute(project, runner).code == 0
    assert (project.status, project.count("load"), project.count("pay")) == ("completed", 1, 1)


def test_two_cells_of_one_name_are_refused_where_there_is_no_file(project):
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError

    cells = [SETUP, WORKFLOW, "%%step a --pure\nx = 1", "%%step a --pure\nx = 2"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    with pytest.raises(CellExecutionError, match='Two cells are named "a"'):
        NotebookClient(notebook).execute()
