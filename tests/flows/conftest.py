import pytest

import nbflow


@pytest.fixture(autouse=True)
def journal(project, monkeypatch):
    monkeypatch.setenv("NBFLOW_JOURNAL", str(project.journal))
    return nbflow.Journal()
