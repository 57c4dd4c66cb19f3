import os

import pytest
from harness import Project

from nbflow.engine.context import enter_cell

# The machine's own journal, history and start-up files must play no part.
for name in (
    "NBFLOW_JOURNAL",
    "NBFLOW_ANSWERS",
    "NBFLOW_TENANT",
    "JPY_SESSION_NAME",
    "GITHUB_STEP_SUMMARY",
):
    os.environ.pop(name, None)


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    (folder / ".git").mkdir(parents=True)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    project = Project(folder)
    yield project
    project.close()


@pytest.fixture(autouse=True)
def no_open_workflow():
    """A shell in this process would leave its workflow open for the next test."""
    yield
    enter_cell(None)
