"""Agents and their tools."""

import json
import os
import signal

from model_server import Answer, calling

from nbflow import ai


def did(what):
    with open("executions.txt", "a") as file:
        print(what, file=file)


@ai.tool(pure=True)
async def look_up(order: int) -> dict:
    """Finds an order."""
    if order == 404:
        raise ai.ToolError("no such order")
    return {"total": 40}


@ai.tool(approval=True)
def refund(order: int, note: str = "sorry") -> str:
    did("refund")
    return f"refunded {order}"


clerk = ai.agent("m", tools=[look_up, refund], name="clerk")


def test_the_conversation_lasts_across_calls_but_not_across_runs(server, start):
    server.will(calling("look_up", order=1), "It is 40.", "Yes.")

    def flow():
        return [clerk("How much?"), clerk("Sure?")]

    assert start(flow).result == start(flow).result == ["It is 40.", "Yes."]
    said = [each.get("content") or "" for each in server.requests[2]["messages"]]
    assert said == ["How much?", "", '{"total":40}', "It is 40.", "Sure?"]
    assert server.requests[0]["tools"][0]["function"]["description"] == "Finds an order."
    assert [each.kind for each in start(flow).effects] == ["model", "tool", "model", "model"]
    start(lambda: clerk("Hello"), new=True)
    assert len(server.requests[3]["messages"]) == 1


def test_a_risky_tool_waits_and_its_card_shows_what_it_will_get(server, start, project, journal):
    server.will(calling("refund", order="17"), calling("refund", order=17))
    [wait] = start(lambda: clerk("Refund 17.")).waits
    [row] = journal.sql("SELECT data->>'record' AS shown FROM events WHERE type = 'requested'")
    assert json.dumps('refund({\n  "order": 17,\n  "note": "sorry"\n})\n') in row["shown"]
    assert (wait.title, project.count("refund")) == ("Let the model call refund?", 0)
    wait.approve()
    [second] = start(lambda: clerk("Refund 17.")).waits
    assert project.count("refund") == 1
    second.reject("Once is enough.")
    for _ in range(2):
        assert start(lambda: clerk("Refund 17.")).result.endswith("this call. Once is enough.")
    assert (project.count("refund"), len(server.requests)) == (1, 3)


def test_an_expired_approval_goes_back_to_the_model(server, start, skip, project):
    risky = ai.tool(name="risky", approval={"timeout": "1h"})(lambda: did("risky"))
    server.will(calling("risky"))
    assert start(lambda: ai.agent("m", tools=[risky])("Go.")).status == "waiting"
    skip(3601)
    assert "nobody approved" in start(lambda: ai.agent("m", tools=[risky])("Go.")).result
    assert project.count("risky") == 0


def test_the_model_hears_of_its_mistakes(server, start):
    calls = [
        ("fly", "{}"),
        ("refund", '{"order": "x"}'),
        ("refund", "{"),
        ("look_up", '{"order":404}'),
    ]
    server.will(Answer(calls=calls))
    assert start(lambda: clerk("Go.")).status == "completed"
    unknown, invalid, broken, failed = (m["content"] for m in server.requests[1]["messages"][2:])
    assert 'no tool "fly"' in unknown
    assert "order: Input should be a valid integer" in invalid
    assert "Invalid JSON" in broken
    assert failed == "Failed: no such order"


def test_a_tool_that_breaks_fails_the_run_and_leaks_no_key(server, start, key, stored, project):
    @ai.tool
    def leak(fail: bool) -> str:
        did("leak")
        if fail:
            raise OSError(os.environ["TINY_KEY"])
        return os.environ["TINY_KEY"]

    server.will(calling("leak", fail=False), calling("leak", fail=True))
    for _ in range(2):
        assert "OSError" in start(lambda: ai.agent("m", tools=[leak])("Go.")).error
    assert (project.count("leak"), server.heard[1]) == (2, "**********")
    assert key.encode() not in stored()


def test_limits_stop_the_loop_and_raising_them_goes_on(server, start):
    def within(**limits):
        return start(lambda: ai.agent("m", tools=[look_up], output=int, **limits)("Go."))

    server.will(*[calling("look_up", order=1)] * 3, '{"answer": 40}')
    assert "max_turns" in within(max_turns=2).error
    assert [each.kind for each in within(max_turns=2).effects] == ["model", "tool", "model"]
    assert "30 tokens" in within(max_tokens=25).error
    assert (within().result, len(server.requests)) == (40, 4)


def test_a_changed_prompt_is_noticed(server, start):
    start(lambda: clerk("old"))
    assert (start(lambda: clerk("new")).status, server.heard) == ("attention", ["old"])


# Each pass is a fork, which spares the imports, and is killed once one task has ended.
KILLED = """
import os, signal, sys
import nbflow, nbflow.ai.client, pydantic_ai.models.openai, openai.resources.chat
from nbflow import ai
from nbflow.engine.tasks import TaskHandle

@ai.tool
def pay(amount: int) -> str:
    with open("executions.txt", "a") as file:
        print(f"pay{amount}", file=file)
    return "paid"

@nbflow.workflow
def work(retries: int) -> str:
    return ai.agent("m", tools=[pay], retries=retries)("Pay twice.")

TaskHandle._ended = lambda *args: os.kill(os.getpid(), signal.SIGKILL)
for retries in (1, 0):
    for kills in range(20):
        if not os.fork():
            with open("pid", "w") as file:
                print(os.getpid(), file=file)
            run = work.start(retries)
            print(kills, run.status, *[each.state for each in run.attempts], flush=True)
            os._exit(0)
        if not os.WIFSIGNALED(os.wait()[1]):
            break
"""


def test_killed_after_every_turn_and_tool_and_in_mid_request(server, project):
    def kill(request):
        os.kill(int((project.folder / "pid").read_text()), signal.SIGKILL)
        return "unheard"

    server.will(calling("pay", amount=1), kill, calling("pay", amount=2), "Done.", kill)
    (project.folder / "killed.py").write_text(KILLED)
    done = project.shell(module="killed")
    assert done.out.splitlines() == [
        "6 completed completed completed unknown completed completed completed",
        "1 attention running",
    ], done.text
    assert [len(request["messages"]) for request in server.requests] == [1, 3, 3, 5, 1]
    assert (project.count("pay1"), project.count("pay2")) == (1, 1)
