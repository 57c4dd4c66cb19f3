import os
import shutil

import pytest
from browser.lab import CHROMIUM, Lab, browser, server
from harness import ROOT


@pytest.fixture
def open_lab(project, tmp_path):
    if CHROMIUM is None:
        assert not os.environ.get("CI"), "CI needs Chromium"
        pytest.skip("Chromium is not on PATH; NBFLOW_TEST_BROWSER can name it")
    shutil.copy(ROOT / "notebooks/vouchers.ipynb", project.folder)
    with server(project.folder, tmp_path / "jupyter") as address, browser() as page:
        yield lambda notebook: Lab(page, *address, notebook)
