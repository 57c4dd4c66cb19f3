import os
import shutil

import pytest
from browser.lab import CHROMIUM, Lab, browser, server
from harness import ROOT


@pytest.fixture(scope="session")
def jupyter(tmp_path_factory):
    """One server, above every test's folder."""
    if CHROMIUM is None:
        assert not os.environ.get("CI"), "CI needs Chromium"
        pytest.skip("Chromium is not on PATH; NBFLOW_TEST_BROWSER can name it")
    with server(tmp_path_factory.getbasetemp(), tmp_path_factory.mktemp("jupyter")) as address:
        yield address


@pytest.fixture(scope="module")
def tab(jupyter):
    """Not for the session: Playwright's event loop would be in the way of other tests."""
    with browser() as page:
        yield page


@pytest.fixture
def open_lab(project, jupyter, tab, tmp_path_factory):
    shutil.copy(ROOT / "notebooks/vouchers.ipynb", project.folder)
    (url, token), folder = jupyter, project.folder.relative_to(tmp_path_factory.getbasetemp())

    def open_notebook(notebook, app="lab/tree"):
        if app == "voila":
            return tab.goto(f"{url}voila/render/{folder}/{notebook}?token={token}")
        return Lab(tab, url, token, f"{folder}/{notebook}", app)

    yield open_notebook
    tab.goto("about:blank")
    headers = {"Authorization": f"token {token}"}
    for kernel in tab.request.get(f"{url}api/kernels", headers=headers).json():
        tab.request.delete(f"{url}api/kernels/{kernel['id']}", headers=headers)
