"""The approval of a tool call covers what was shown, and the tool that gets it."""

import json
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import pytest
from model_server import calling
from pydantic import BaseModel, Field, PlainSerializer, SecretStr

import nbflow
from nbflow import ai
from nbflow.core.errors import UsageError

ACCOUNT = "test"
POLICY = """
[[tool.nbflow.rules]]
actions = ["use"]
resources = ["tool:act"]
deny = ["*"]
"""


class Payment(BaseModel):
    amount: Annotated[int, PlainSerializer(lambda _: 1)]
    to: str = Field("me", exclude=True)


class Order(BaseModel):
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


class Login(BaseModel):
    password: SecretStr


def pay(n: int) -> str:
    with Path("executions.txt").open("a") as file:
        print("pay", file=file)
    return f"paid {n} from {ACCOUNT}"


@pytest.fixture
def go(server, start):
    def go(function, approval=True):
        tool = ai.tool(name="act", approval=approval)(function)
        return start(lambda: ai.agent("m", tools=[tool])("Go."))

    return go


@pytest.fixture
def requests(journal):
    def requests():
        rows = journal.sql("SELECT data FROM events WHERE type = 'requested' ORDER BY seq")
        return [json.loads(row["data"]) for row in rows]

    return requests


def shows(request, text):
    return json.dumps(text)[1:-1] in json.dumps(request["record"])


def test_serialisers_hide_nothing(server, go, requests):
    def act(payments: list[Payment]): ...

    server.will(calling("act", payments=[{"amount": 900, "to": "eve"}]))
    go(act)
    assert shows(requests()[0], '"amount": 900')
    assert shows(requests()[0], '"to": "eve"')


def test_what_cannot_be_shown_is_refused(server, go, requests):
    def secret(login: Login): ...

    def lazy(numbers: Iterable[int]): ...

    with pytest.raises(UsageError, match="hold a secret"):
        ai.tool(approval=True)(secret)
    server.will(calling("act", numbers=[1]))
    assert "cannot be shown" in go(lazy).error
    assert not requests()


def test_a_changed_tool_is_asked_about_again(server, go, requests, monkeypatch, project):
    def other(n: int) -> str:
        return "other"

    server.will(calling("act", n=1))
    go(pay).waits[0].approve()
    monkeypatch.setitem(globals(), "ACCOUNT", "live")
    go(pay).waits[0].approve()
    go(other).waits[0].approve()
    assert [each["why"] for each in requests()[1:]] == ['"ACCOUNT" changed', "its code changed"]
    assert (go(other).result, project.count("pay")) == ("echo other", 0)


@pytest.mark.parametrize("approval", [True, False])
def test_made_defaults_are_those_of_the_first_pass(server, start, requests, approval):
    @ai.tool(approval=approval)
    def act(order: Order) -> str:
        assert isinstance(order, Order)
        return str(order.id)

    def flow():
        said = ai.agent("m", tools=[act])("Go.")
        nbflow.approval("end")
        return said

    server.will(calling("act", order={}))
    for _ in range(1 + approval):
        start(flow).waits[0].approve()
    got = start(flow).result.removeprefix("echo ")
    assert shows(requests()[0], got) == approval


@pytest.mark.parametrize(
    "options",
    [
        {"form": Order},
        {"evidence": "x"},
        {"key": 1},
        {"quorum": 0},
        {"timeout": "soon"},
        {"tags": 1},
        None,
    ],
)
def test_options_are_checked_at_decoration(options):
    with pytest.raises(UsageError):
        ai.tool(approval=options)(pay)


def test_settled_calls_replay_when_the_options_change(server, go, requests, project):
    server.will(*[calling("act", n=1)] * 3)
    go(pay).waits[0].approve()
    go(pay).waits[0].reject("No.")
    go(pay)
    [third] = go(pay, {"priority": "high"}).waits
    assert (len(requests()), project.count("pay")) == (4, 1)
    third.approve()
    assert (go(pay, {"priority": "high"}).status, project.count("pay")) == ("completed", 2)


def test_requests_spell_out_invisible_text_and_differ_in_listings(server, go, requests):
    def act(text: str): ...

    server.will(calling("act", text="é\u200b\U000e0041" + "x" * 500))
    [wait] = go(act, {"description": "Careful."}).waits
    [request] = requests()
    assert shows(request, "é\\u200b\\U000e0041x")
    description = request["terms"]["description"]
    assert description.startswith('Careful. {"text": "é\\u200b')
    assert (len(description), wait.title) == (209, "Let the model call act?")


def test_nobody_is_asked_about_a_denied_tool(server, go, requests, project):
    (project.folder / "pyproject.toml").write_text(POLICY)
    server.will(calling("act", n=1))
    assert "may not use tool:act" in go(pay).error
    assert not requests()


ORDERING = """
import uuid, nbflow, pydantic
from nbflow import ai

class Order(pydantic.BaseModel):
    id: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)

@ai.tool(approval=True)
def act(order: Order) -> str:
    return str(order.id) if isinstance(order, Order) else "another class"

@nbflow.workflow
def work() -> str:
    return ai.agent("m", tools=[act])("Go.")

run = work.start()
print(run.status)
for wait in run.waits:
    wait.approve()
"""


def test_an_approval_holds_in_another_process(server, requests, project):
    server.will(calling("act", order={}))
    (project.folder / "ordering.py").write_text(ORDERING)
    assert project.shell(module="ordering").out.split() == ["waiting"]
    assert project.shell(module="ordering").out.split() == ["completed"]
    [request] = requests()
    assert shows(request, server.heard[-1])
