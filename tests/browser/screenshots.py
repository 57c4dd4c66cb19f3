"""Makes the docs' screenshots: `python -m browser.screenshots`, in the tests folder."""

import shutil
import tempfile
from pathlib import Path

from browser.lab import Lab, browser, server
from harness import ROOT


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "work")
        shutil.copytree(ROOT / "notebooks", folder)
        size = {"viewport": {"width": 900, "height": 2400}, "device_scale_factor": 1.5}
        with server(folder, Path(scratch, "jupyter")) as address, browser(**size) as page:
            lab = Lab(page, *address, "vouchers.ipynb")
            lab.run_all()
            page.get_by_role("button", name="Approve").wait_for()
            lab.cell("%%approval").screenshot(path=ROOT / "docs/images/approval.png")
            page.get_by_role("button", name="Approve").click()
            lab.output("%%result").get_by_text("sha256").wait_for()
            lab.edit("Paid {paid}", "Sent {paid}")
            lab.run_all()
            page.get_by_role("button", name="Keep").wait_for()
            lab.cell("%%step pay").screenshot(path=ROOT / "docs/images/attention.png")


if __name__ == "__main__":
    main()
