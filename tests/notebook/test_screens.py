"""Cards, the panel and the inbox, through a kernel's messages."""

import json

from harness import LOAD, PAYMENT, SETUP, WORKFLOW, until

import nbflow
from nbflow.core import events as ev
from nbflow.journal import open_journal
from nbflow.values.shown import Output
from nbflow.widgets import evidence

FORM = """from datetime import date
from decimal import Decimal
from typing import Literal
from pydantic import BaseModel, Field, field_validator
class Terms(BaseModel):
    limit: int = Field(gt=0, le=500, description="In dollars")
    rate: Decimal = Decimal("0.10")
    code: str = "A"
    note: str | None = "none yet"
    urgent: bool = False
    way: Literal["card", "cash"] = "card"
    tell: list[Literal["mail", "text"]] = ["mail"]
    day: date | None = None
    extra: dict[str, int] = {}
    @field_validator("code")
    def known(cls, code):
        assert code != "X", "no such code"
        return code
"""
ASK = '%%approval review "Pay?" --form Terms'
HOSTILE = "<img src=x onerror=alert(1)>\x1b[2J"


def fill(kernel, reply, label, value, trait="value"):
    kernel._tell(kernel.button(reply, label), {"method": "update", "state": {trait: value}})


def said(kernel, reply):
    """What the widgets show, once the kernel's own threads have been heard."""
    kernel.ok("pass")
    states = kernel.parts(reply).values()
    shown = (state.get("description") or str(state.get("value", "")) for state in states)
    return "\n".join(text for text in shown if text.count("<style>") < 2)


def twice(kernel, reply, label):
    button = kernel.button(reply, label)
    kernel.press(button)
    kernel.press(button)


def test_a_form_refuses_by_field_and_then_gives_the_model(project):
    kernel = project.kernel()
    card = kernel.run_all([SETUP, FORM, WORKFLOW, ASK + " --priority high --timeout 3d"])
    status = project.cli("status", project.run_id).out
    assert "whole number, over 0, at most 500; required. In dollars" in status
    assert "high" in status and "in 3 days" in status
    assert "Is required" in kernel.click(card, "Approve")
    fill(kernel, card, "Limit", "900")
    fill(kernel, card, "Extra", "{")
    refusal = kernel.click(card, "Approve")
    assert "equal to 500" in refusal and "Is not JSON" in refusal
    for label, value in {"Limit": "417", "Extra": '{"a": 1}', "Code": "X", "Note": ""}.items():
        fill(kernel, card, label, value)
    assert "no such code" in kernel.click(card, "Approve")
    assert project.status == "waiting"

    for label, value in {"Code": "zq-77", "Urgent": True, "text": True}.items():
        fill(kernel, card, label, value)
    fill(kernel, card, "Way", 1, "index")
    fill(kernel, card, "Day (optional)", {"year": 2027, "month": 0, "date": 31})
    assert "Run All" in kernel.click(card, "Approve")
    assert "zq-77" not in card.text + card.html
    kernel.ok(ASK + " --priority high --timeout 3d")
    assert kernel.value("review.payload.model_dump(mode='json')") == {
        "limit": 417,
        "rate": "0.10",
        "code": "zq-77",
        "note": None,
        "urgent": True,
        "way": "cash",
        "tell": ["mail", "text"],
        "day": "2027-01-31",
        "extra": {"a": 1},
    }


def test_a_card_follows_a_quorum_and_then_offers_resume(project, monkeypatch):
    kernel = project.kernel(JUPYTERHUB_USER="analyst")
    ask = ASK + " --approvers finance,audit --quorum 2"
    no_bridge = "import sys\nsys.modules['ipylab'] = None"
    card = kernel.run_all([no_bridge, SETUP, FORM, WORKFLOW, LOAD, ask])
    assert "Based on: load (just now)" in card.text
    assert "only finance and audit may answer" in kernel.click(card, "Reject")
    monkeypatch.setenv("JUPYTERHUB_USER", "finance")
    project.approve("--set", "limit=40")
    until(lambda: said(kernel, card) and kernel.widgets[kernel.button(card, "Limit")]["disabled"])
    assert "1 of 2, by finance" in card.text
    assert kernel.widgets[kernel.button(card, "Limit")]["value"] == "40"
    monkeypatch.setenv("JUPYTERHUB_USER", "audit")
    project.approve()
    until(lambda: "Resume" in said(kernel, card))
    assert "approved by finance and audit" in card.text
    assert "Run All" in kernel.click(card, "Resume")
    threads = "[each.name for each in __import__('threading').enumerate()]"
    until(lambda: "nbflow-watch" not in kernel.value(threads))


def test_events_are_sent_and_timers_cancelled_or_waited_out(project):
    kernel = project.kernel()
    flow = "%%flow paid\npaid = nbflow.event('paid', correlate=7, schema=Terms)"
    card = kernel.run_all([SETUP, FORM, WORKFLOW, flow])
    assert "Is required" in kernel.click(card, "Send")
    fill(kernel, card, "Limit", "5")
    kernel.click(card, "Send")
    assert "Event received" in card.text
    kernel.ok(flow)
    assert kernel.value("paid.limit") == 5

    card = kernel.run(flow := "%%flow bare\nbare = nbflow.event('bare')")
    fill(kernel, card, "Data (optional)", "[1]")
    kernel.click(card, "Send")
    kernel.ok(flow)
    assert kernel.value("bare") == [1]

    card = kernel.run(flow := "%%flow nap\nnbflow.sleep('3d')")
    assert "Due: in 3 days" in card.text
    twice(kernel, card, "Cancel")
    assert kernel.run(flow).error == "WaitCancelled"

    card = kernel.run("%%flow rest\nnbflow.sleep('2d')")
    skip = "from nbflow.engine import clock\nclock.now = lambda at=clock.now() + {}: at"
    kernel.ok(skip.format(2 * 86400 - 3600))
    until(lambda: said(kernel, card) and "Due: in 60 min" in card.text)
    kernel.ok(skip.format(3600))
    until(lambda: "Resume" in said(kernel, card))
    assert "Time is up" in card.text


def test_the_panel_shows_a_run_and_repairs_it(project):
    kernel = project.kernel()
    many = f"""%%flow many
@nbflow.step(key=lambda n: n)
def item(n):
    nbflow.context.update(last=n)
[item(n) for n in range(30)]
nbflow.log({HOSTILE!r})"""
    write = "%%step write\nnbflow.path('a.txt').write_text('a')"
    fail = f"%%step fail\ncount('fail')\nraise ValueError({HOSTILE!r})"
    kernel.run_all([SETUP, WORKFLOW, write, many, fail])
    panel = kernel.ok("%nbflow")
    assert "31 completed, 1 failed" in panel.text
    shown = said(kernel, panel)
    assert all(text in shown for text in ("1 to 25 of 32", "a.txt", "last</span><span>29"))
    assert "ValueError: &lt;img" in kernel.click(panel, "Next")
    whole = kernel.ok(f"nbflow.Journal().run({project.run_id!r})").html
    assert "12 more" in whole
    everything = said(kernel, panel) + panel.html + panel.text.replace("<img", "") + whole
    assert "<img" not in everything and "\x1b" not in everything

    twice(kernel, panel, "Run again")
    kernel.run(fail)
    assert project.count("fail") == 2
    twice(kernel, panel, "Cancel")
    assert "cancelled" in panel.text
    twice(kernel, panel, "New run")
    assert [run["status"] for run in project.json("runs")] == ["idle", "cancelled"]


def test_the_inbox_filters_answers_a_selection_and_resumes_another_notebook(project):
    project.run(PAYMENT)
    kernel = project.kernel()
    others = """@nbflow.workflow
def bills(n: int):
    nbflow.approval("ok", f"Bill {n}", form=Terms if n == 1 else None, tags=["bill"])
runs = [bills.start(n=n) for n in range(12)]"""
    inbox = kernel.ok(SETUP, FORM, others, "%nbflow inbox --tag bill --limit 3")
    assert len(json.loads(kernel.ok("%nbflow inbox --json").text)) == 13
    assert "1 to 3 of 12" in said(kernel, inbox)
    project.json("cancel", kernel.value("runs[2].id"))
    fill(kernel, inbox, "Select all on this page", True)
    outcome = kernel.click(inbox, "Approve selected")
    for text in ("Bill 0 · was approved", "Bill 1 · open it", "was cancelled", "10 waiting"):
        assert text in outcome
    kernel.click(inbox, "Resume")
    until(lambda: "Call its resume() there" in said(kernel, inbox))

    inbox = kernel.ok("%nbflow inbox")
    fill(kernel, inbox, "Search", "pay 100")
    assert "the total is 100" in kernel.click(inbox, "Pay 100?")
    kernel.click(inbox, "Approve")
    kernel.click(inbox, "Resume")
    until(lambda: ": completed." in said(kernel, inbox))
    assert "paid 100" in said(kernel, inbox)
    assert project.count("pay") == 1


def test_what_a_model_said_is_shown_as_text(project):
    said = ev.Exchange(lines=[("user", "Hello"), ("assistant", HOSTILE)])
    events = [
        ev.Created(at=1, workflow="w", version="1", key="k", key_inputs={}, nonce="", by="me"),
        ev.Started(at=2, effect="ask", fingerprint={}, kind="model"),
        ev.Settled(at=3, effect="ask", exchanges=[said]),
    ]
    open_journal(str(project.journal)).append("w-1", 0, events)
    page = nbflow.Journal(project.journal).run("w-1")._repr_html_()
    assert "<span>assistant</span><span>&lt;img src=x onerror=alert(1)&gt;\\x1b[2J" in page


def test_no_kind_of_evidence_can_add_markup_to_the_inbox():
    breakout = f'"></iframe></pre>{HOSTILE}'
    kinds = ("text/plain", "text/html", "text/markdown", "image/png", "image/svg+xml")
    outputs = [Output("display", data={kind: breakout}) for kind in kinds]
    page = evidence.markup([*outputs, Output("stdout", breakout)])
    assert "<img src=x" not in page
    assert page.count("</iframe>") == page.count('<iframe sandbox=""') == 1
    assert page.count("</pre>") == page.count("<pre>") == 3
