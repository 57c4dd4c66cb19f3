from harness import LOAD, PAY, SETUP, WORKFLOW
from playwright.sync_api import expect

import nbflow

FORM = """from pydantic import BaseModel, Field
class Terms(BaseModel):
    limit: int = Field(gt=0, le=500)
    urgent: bool = False
"""
SCRIPT = "<b>bold</b><img src='data:,' onerror='top.ran = document.body.innerText = 1'>"


class Evidence:
    def _repr_html_(self):
        return SCRIPT


def test_a_form_is_corrected_from_the_keyboard_and_the_panel_tells_of_it(project, open_lab):
    ask = '%%approval review "Pay?" --form Terms'
    lab = open_lab(project.write([SETUP, FORM, WORKFLOW, LOAD, ask, PAY, "%nbflow"]))
    lab.run_all()
    card, keys = lab.output("%%approval"), lab.page.keyboard
    field = card.locator(".nbflow-field", has_text="Limit")
    card.get_by_label("Limit").click()
    for typed, message in (("many", "Must be a number"), ("900", "equal to 500")):
        keys.type(typed)
        for key in ("Tab", "Tab", "Tab", "Space"):
            keys.press(key)
        expect(field.get_by_role("alert")).to_contain_text(message)
        expect(card.get_by_label("Limit")).to_be_focused()
        assert project.status == "waiting"
        keys.press("ControlOrMeta+a")
    keys.type("90")
    for key in ("Tab", "Space", "Tab", "Tab", "Enter"):
        keys.press(key)
    expect(lab.output("%%step pay")).to_contain_text("paid 100")
    [decision] = project.json(
        "sql", "select payload ->> 'limit' l, payload ->> 'urgent' u from decisions"
    )
    assert decision == {"l": "90", "u": "true"}

    panel = lab.page.locator(".nbflow-under")
    panel.locator("summary", has_text="review").click()
    expect(panel.get_by_text("1. approved")).to_be_visible()
    panel.get_by_role("button", name="Cancel").click()
    panel.get_by_role("button", name="Click again").click()
    expect(lab.page.locator(".nbflow-kind").last).to_have_text("cancelled")


def test_in_notebook_7_cards_follow_the_journal_and_go_on(project, open_lab):
    ask, event = '%%approval review "Pay?"', "%%flow paid\nprint('got', nbflow.event('paid'))"
    nap = "%%flow nap\nnbflow.sleep('100s')"
    lab = open_lab(project.write([SETUP, WORKFLOW, ask, event, nap]), "notebooks")
    lab.run_all()
    card = lab.output("%%approval")
    expect(card.get_by_role("button", name="Approve")).to_be_visible()
    project.approve("--comment", "<i>fine</i>")
    expect(card).to_contain_text("“<i>fine</i>”")
    card.get_by_role("button", name="Resume").click()
    card = lab.output("%%flow paid")
    card.get_by_label("Data").fill("41")
    card.get_by_role("button", name="Send").click()
    expect(card).to_contain_text("got 41")
    countdown = lab.output("%%flow nap").locator(".nbflow-pairs")
    expect(countdown).not_to_have_text(countdown.text_content())
    expect(countdown).to_contain_text("Due")


def test_the_inbox_works_in_voila_and_runs_no_script_of_its_evidence(
    project, open_lab, tab, monkeypatch
):
    monkeypatch.setenv("NBFLOW_JOURNAL", str(project.journal))

    @nbflow.workflow
    def bills(n: int):
        nbflow.approval("ok", f"<u>Bill</u> {n}", evidence=Evidence())

    runs = [bills.start(n=n) for n in range(3)]
    open_lab(project.write(["%load_ext nbflow", "%nbflow inbox"]), "voila")
    tab.get_by_role("button", name="<u>Bill</u> 0").click()
    expect(tab.frame_locator("iframe[title=Evidence]").locator("b")).to_have_text("bold")
    tab.get_by_role("button", name="Reject", exact=True).click()
    expect(tab.locator(".nbflow-kind")).to_have_text("Rejected")
    tab.get_by_label("Select all").check()
    tab.get_by_role("button", name="Approve selected").click()
    expect(tab.get_by_text("Nothing is waiting")).to_be_visible()
    assert tab.evaluate("window.ran") is None
    assert [run.resume().status for run in runs] == ["rejected", "completed", "completed"]
