from harness import LOAD, PAY, PAYMENT, SETUP, WORKFLOW, edited

STEPS = """@nbflow.step
def send(n):
    count(f"send{n}")
    return n * total"""
FLOW = """%%flow batch
sent = send.map([1, 2])
nbflow.approval("review", f"Send {sum(sent)} more?", evidence=sent)
last = send(3)"""
CELLS = [SETUP, STEPS, WORKFLOW, LOAD, FLOW, PAY, "%%result int\nlast"]


def test_a_flow_cell_shows_its_card_and_goes_on_after_a_click_and_a_restart(project):
    kernel = project.kernel()
    card = kernel.run_all(CELLS)
    assert (card.error, "[100, 200]" in card.text, "Send 300 more?" in card.text) == (
        "Suspended",
        True,
        True,
    )
    assert 'flow "batch" has not run to its end' in kernel.run(PAY).message
    kernel.ok(WORKFLOW, LOAD)
    assert kernel.run(PAY).error == kernel.run("%%result").error == "Refused"
    assert "only in flow code" in kernel.run("send(4)").message
    assert "inside step" in kernel.run("%%step nested --pure\nsend(4)").text
    kernel.click(card, "Approve")
    kernel.ok(*CELLS)
    assert "approved by" in project.restart().ok(*CELLS[:5]).text
    assert project.json("result", project.run_id) == 300
    assert [project.count(f"send{n}") for n in (1, 2, 3, 4)] == [1, 1, 1, 0]


def test_a_swallowed_suspension_is_raised_again(project):
    swallow = "%%flow sneak\ntry:\n    nbflow.approval('review')\nexcept:\n    pass\n"
    kernel = project.kernel()
    kernel.ok(SETUP, STEPS, WORKFLOW, LOAD)
    assert kernel.run(swallow).error == kernel.run(swallow + "send(1)").error == "Suspended"
    assert project.count("send1") == 0


def test_an_approval_cell_holds_the_flow_behind_it(project):
    flow = "%%flow batch\nsend(1)"
    kernel = project.kernel()
    kernel.run_all([SETUP, STEPS, *PAYMENT[1:4]])
    assert 'approval "review"' in kernel.run(flow).message
    project.approve()
    assert "changed outside a step" in kernel.run_all(["total = 900", flow]).message
    kernel.ok("total = 100", flow)
    assert project.count("send1") == 1


def test_a_renamed_flow_cell_and_an_edited_step_are_noticed(project):
    project.run(CELLS, "--answer", "review=approve")
    assert project.run(edited(CELLS, "flow batch", "flow bulk")).code == 4
    stop = project.run(edited(CELLS, "n * total", "total * n"))
    assert (stop.code, "its code changed" in stop.json["error"]) == (4, True)
    assert project.count("send1") == 1


def test_the_workflow_cell_and_async_cells_are_flow_code(project):
    steps = "import asyncio\n@nbflow.step\nasync def fetch(n):\n    count('fetch')\n    return n"
    flow = "%%flow both\ngot = await asyncio.gather(fetch(1), nbflow.event.submit('go'), fetch(2))"
    cells = [SETUP, steps, WORKFLOW + "\nfirst = fetch(month)", flow, "%%result list\n[first, got]"]
    assert project.run(cells).json["waits"][0]["kind"] == "event"
    project.json("send", "go", "--data", '"now"')
    assert project.json("resume", project.run_id)["result"] == [7, [1, "now", 2]]
    assert project.count("fetch") == 3


def test_a_failure_in_flow_code_has_its_own_traceback_and_a_card(project):
    cells = [
        SETUP,
        "@nbflow.step\ndef pay():\n    count('pay')\n    1/0",
        WORKFLOW,
        "%%flow go\npay()",
    ]
    kernel = project.kernel()
    card = kernel.run_all(cells)
    assert ("ZeroDivisionError" in card.text, "nbflow/e" in card.text) == (True, False), card.text
    assert (kernel.run(cells[-1]).error, project.count("pay")) == ("CellFailed", 1)
    kernel.click(card, "Run again")
    kernel.ok(cells[1].replace("1/0", ""), cells[-1])
    assert (project.count("pay"), project.status) == (2, "idle")


def test_a_dry_run_of_cells_runs_only_what_is_pure(project):
    cells = [*PAYMENT[:5], "%%step file --pure\ncount(receipt)", PAYMENT[5]]
    cells.insert(-1, "%%step aware --honours-dry-run\ncount(nbflow.context.dry_run)")
    dry = project.run(cells, "--dry-run")
    assert (dry.code, dry.json["result"], "skipped in this dry run" in dry.err) == (0, None, True)
    assert (project.folder / "executions.txt").read_text().split() == ["load", "True"]
    assert project.run(cells).code == 75


def test_a_race_begun_in_one_cell_ends_in_another(project):
    begin = "%%flow begin\nsoon = nbflow.sleep.submit(0.2)\nfirst = nbflow.race.submit(soon)"
    cells = [
        SETUP,
        WORKFLOW,
        begin,
        "%%flow end\nwon = first.result()",
        "%%result bool\nwon is soon",
    ]
    assert project.run(cells).json["result"] is True
