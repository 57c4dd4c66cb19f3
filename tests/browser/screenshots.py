"""Makes the docs' screenshots: `python -m browser.screenshots [NAME]...`, in the tests folder."""

import shutil
import sys
import tempfile
from pathlib import Path

from browser.lab import Lab, browser, server
from harness import ROOT, Project

IMAGES = ROOT / "docs/images"

SETUP = """%load_ext nbflow
import time
from datetime import date
from typing import Literal

import pandas as pd
from pydantic import BaseModel, Field

class Terms(BaseModel):
    limit: int = Field(gt=0, le=5000, description="For each order, in dollars")
    method: Literal["card", "transfer", "voucher"] = "transfer"
    pay_on: date | None = None
    notify: list[Literal["e-mail", "text", "letter"]] = ["e-mail"]

refused = set()

@nbflow.step(key=lambda order: order, retries=1)
def check(order: str) -> None:
    time.sleep(0.4)
    if order == "A-1042" and not refused:
        refused.add(order)
        raise ConnectionError("the shop did not answer")
    nbflow.context.update(checked=order)"""
REFUNDS = [
    SETUP,
    '%%workflow refunds\nregion: str = "north"',
    """%%step load --pure
time.sleep(0.5)
orders = pd.DataFrame({"order": ["A-1041", "A-1042", "A-1057"], "amount": [1200, 860, 2140]})
orders.to_csv(nbflow.path("orders.csv"))""",
    '%%flow checks\ncheck.map(list(orders.order), workers=2)\nnbflow.log("All orders checked.")',
    '%%approval review "Refund 3 orders in the {region}?" --form Terms --timeout 3d'
    " --approvers finance,audit,legal --quorum 2 --priority high --classification internal"
    ' --tag refunds --description "Damaged in transit, and confirmed by the carrier."\norders',
    "%nbflow",
    "%nbflow inbox",
]
OTHERS = """import nbflow

@nbflow.workflow
def invoices(number: int):
    nbflow.approval("pay", f"Pay invoice {number}?", timeout="5d", tags=["suppliers"])

@nbflow.workflow
def settlement(month: str):
    nbflow.event("settled", correlate=month, timeout="14d")

invoices.start(number=2291), invoices.start(number=2304), settlement.start(month="2026-12")
"""


def example(page, address, folder):
    lab = Lab(page, *address, "vouchers.ipynb")
    lab.run_all()
    page.get_by_role("button", name="Approve").wait_for()
    lab.cell("%%approval").screenshot(path=IMAGES / "approval.png")
    page.get_by_role("button", name="Approve").click()
    lab.output("%%result").get_by_text("sha256").wait_for()
    lab.edit("Paid {paid}", "Sent {paid}")
    lab.run_all()
    page.get_by_role("button", name="Keep").wait_for()
    lab.cell("%%step pay").screenshot(path=IMAGES / "attention.png")


def screens(page, address, folder):
    lab = Lab(page, *address, Project(folder).write(REFUNDS, "refunds.ipynb"))
    lab.run_all()
    card = lab.output("%%approval")
    card.get_by_label("Limit").fill("9000")
    card.get_by_role("button", name="Approve").click()
    card.get_by_text("Not recorded").wait_for()
    card.screenshot(path=IMAGES / "form.png")

    panel = lab.run_cell("%nbflow")
    for part in ("check[A-1042]", "Files"):
        panel.locator("summary", has_text=part).click()
    page.mouse.move(0, 0)
    panel.screenshot(path=IMAGES / "panel.png")

    lab.scratch(OTHERS)
    inbox = lab.run_cell("%nbflow inbox")
    inbox.get_by_label("Select Pay invoice 2291").check()
    inbox.screenshot(path=IMAGES / "inbox.png")

    inbox.get_by_role("button", name="Refund 3 orders").click()
    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    page.locator("[data-jp-theme-light=false]").wait_for(state="attached")
    page.locator("#jupyterlab-splash").wait_for(state="detached")
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 480, "height": 2400})
    inbox.get_by_role("button", name="Refund 3 orders").blur()
    inbox.screenshot(path=IMAGES / "inbox-dark.png")


def main(names):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "work")
        shutil.copytree(ROOT / "notebooks", folder)
        size = {"viewport": {"width": 900, "height": 2400}, "device_scale_factor": 1.5}
        jupyter = server(folder, Path(scratch, "jupyter"), JUPYTERHUB_USER="finance")
        with jupyter as address, browser(**size) as page:
            for take in (example, screens):
                if take.__name__ in names or not names:
                    take(page, address, folder)


if __name__ == "__main__":
    main(sys.argv[1:])
