"""The fixture on function workflows."""

import asyncio
import itertools
import threading
import time
import uuid
from datetime import timedelta

import pytest
from pydantic import BaseModel, Field

import nbflow
from nbflow.core.errors import Refused, UsageError
from nbflow.testing import Answer, Call, Event, Unfaithful


class Cap(BaseModel):
    most: int = Field(gt=0)


@nbflow.step(pure=True)
def fetch(month: int) -> list[int]:
    return [month, 40]


@nbflow.step(retries=2, backoff="20m")
def transfer(amount: int) -> str:
    return f"paid {amount}"


@nbflow.workflow
def payout(month: int) -> list[str]:
    amounts = fetch(month)
    decision = nbflow.approval(
        "review", "Pay them?", form=Cap, approvers=["ann", "bob"], quorum=2, timeout="3d"
    )
    return [*transfer.map([min(each, decision.payload.most) for each in amounts]), decision.comment]


BOTH = {"review": [Answer(by="ann", form=Cap(most=30)), Answer(by="bob", comment="fine")]}


def test_named_people_meet_a_quorum_with_a_form(workflows):
    run = workflows.start(payout, {"month": 7}, answers=BOTH, restarts=True)
    assert (run.result, run.restarts) == (["paid 7", "paid 30", "fine"], 2)
    assert run.calls("fetch") == [Call("fetch", {"month": 7}, mocked=False)]
    assert [each.id for each in nbflow.Journal().runs()] == [run.id]


def test_a_run_goes_on_after_a_stop_without_repeating_a_step(workflows):
    run = workflows.start(
        payout, {"month": 7}, answers={"review": BOTH["review"][0]}, restarts=True
    )
    with pytest.raises(AssertionError, match='waiting for "review"'):
        _ = run.result
    with pytest.raises(Refused, match="only ann and bob"):
        run.approve("review", by="eve")
    with pytest.raises(UsageError, match="review: Pay them"):
        run.approve("reveiw")
    assert run.approve("Pay them", by="bob").resume().status == "completed"
    assert (len(run.calls("fetch")), len(run.calls("transfer"))) == (1, 2)


@pytest.mark.parametrize(
    ("answer", "why"),
    [(Answer(by="eve"), "only ann"), (Answer(by="ann", form={"most": 0}), "most"), ("ok", "'ok'")],
)
def test_a_scripted_answer_passes_the_same_checks(workflows, answer, why):
    with pytest.raises(UsageError, match=why):
        workflows.start(payout, {"month": 7}, answers={"review": answer})


def test_three_days_pass_at_once(workflows):
    run = workflows.start(payout, {"month": 7}, restarts=True)
    workflows.skip("2d")
    assert run.resume().status == "waiting"
    workflows.skip("1d")
    assert (run.resume().status, run.calls("transfer")) == ("rejected", [])


def test_a_mock_is_a_value_a_function_or_an_exception(workflows):
    def flaky(amount):
        if nbflow.context.attempt < 3:
            raise ConnectionError
        return "at last"

    mocks = {"fetch": [5], "transfer": flaky}
    run = workflows.start(payout, {"month": 1}, answers=BOTH, mocks=mocks, restarts=True)
    assert run.result == ["at last", "fine"]
    assert run.calls("transfer") == [Call("transfer", {"amount": 5}, mocked=True)] * 3
    [paying] = (effect for effect in run.effects if effect.attempts == 3)
    assert paying.settled_at - paying.requested_at >= timedelta(minutes=40)

    run = workflows.start(payout, {"month": 2}, mocks={"fetch": OSError("no disk")})
    assert (run.status, "no disk" in repr(run)) == ("failed", True)
    run = workflows.start(payout, {"month": 3}, mocks={"fetch": "no list"})
    assert 'The result of "fetch"' in run.error


def test_a_misspelt_mock_is_refused_before_the_real_step_runs(workflows):
    paid = []

    @nbflow.step
    def wire() -> None:
        paid.append(1)

    @nbflow.workflow
    def careless() -> None:
        try:
            wire()
        except Exception:
            return

    with pytest.raises(UsageError, match=r'no step "wiring".*"wire"'):
        workflows.start(careless, mocks={"wiring": None})
    assert paid == []
    with pytest.raises(UsageError, match="no step"):
        workflows.start(payout, {"month": 1}, mocks={"wiring": None})
    with pytest.raises(UsageError, match="no step"):
        workflows.start(payout, {"month": 2}).calls("wiring")


@nbflow.workflow
def settling() -> list[int]:
    return [nbflow.event("settled", correlate=7, schema=int), nbflow.event("closed")]


def test_events_are_scripted_or_sent(workflows):
    run = workflows.start(settling, events=[Event("settled", 100, correlate=7)], restarts=True)
    assert run.send("closed", 1).resume().result == [100, 1]


@nbflow.workflow
def napping() -> float:
    began = nbflow.now()
    for _ in range(20):
        nbflow.sleep(9)
    return (nbflow.now() - began).total_seconds()


@nbflow.workflow
async def napping_async() -> float:
    began = nbflow.now()
    for _ in range(20):
        await asyncio.gather(nbflow.sleep.submit(9).awaited(), transfer.submit(1).awaited())
    return (nbflow.now() - began).total_seconds()


@pytest.mark.parametrize("workflow", [napping, napping_async])
def test_short_sleeps_move_the_clock_instead_of_waiting(workflows, workflow):
    assert workflows.start(workflow).result >= 180
    assert nbflow.Journal().runs()[0].effects[-1].settled_at.timestamp() > time.time() + 60


@nbflow.step
def render() -> None:
    nbflow.path("page.txt").write_text(nbflow.path("head.txt").read_text() + " body")


def test_promoted_files_stay_out_of_the_real_folder(workflows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    @nbflow.workflow(files_dir="site")
    def publish() -> None:
        render()

    (workflows.folder / "site").mkdir()
    (workflows.folder / "site/head.txt").write_text("head")
    assert workflows.start(publish, restarts=True).status == "completed"
    assert (workflows.folder / "site/page.txt").read_text() == "head body"
    assert list(tmp_path.iterdir()) == []


@nbflow.step
def reference() -> str:
    return nbflow.context.idempotency_key


@nbflow.workflow
def stamped(n: int) -> list[str]:
    drawn = [reference(), nbflow.uuid(), nbflow.now(), nbflow.approval("ok", "Go?").at]
    return [*map(str, drawn), transfer(n)]


@nbflow.workflow
def batch() -> list[list[str]]:
    return stamped.map([1, 2, 3])


def test_keys_readings_and_decisions_are_no_differences_in_children_either(workflows):
    run = workflows.start(batch, answers={"ok": "approve"}, restarts=True)
    assert (len(run.result), len(run.calls("transfer")), run.restarts) == (3, 3, 2)


def test_a_restart_waits_for_a_step_that_only_flow_code_can_end(workflows):
    @nbflow.step(pure=True)
    def watch() -> None:
        while not nbflow.context.cancelled:
            threading.Event().wait(0.001)

    @nbflow.workflow
    def watched() -> str:
        watching = watch.submit()
        receipt = transfer.submit(1).result()
        watching.cancel()
        return receipt

    assert workflows.start(watched, restarts=True).result == "paid 1"


def test_state_outside_the_journal_is_named(workflows):
    @nbflow.workflow
    def forgetful() -> dict[str, int]:
        seen = []

        @nbflow.step(ignore="seen")
        def remember() -> None:
            seen.append(1)

        remember()
        return {"seen": len(seen)}

    with pytest.raises(Unfaithful, match=r"result\['seen'\] is 0, not 1"):
        workflows.start(forgetful, restarts=True)


def test_a_step_that_is_new_on_every_pass_ends_the_comparison(workflows):
    months = itertools.count()

    @nbflow.workflow
    def restless() -> None:
        fetch(next(months))

    with pytest.raises(Unfaithful, match=r'"fetch:\w+" is not reached, but was completed'):
        workflows.start(restless, restarts=True)


def test_what_differs_between_any_two_runs_can_be_left_out(workflows):
    @nbflow.step
    def ticket() -> str:
        return uuid.uuid4().hex

    @nbflow.workflow
    def booking(n: int) -> dict[str, str]:
        return {"ticket": ticket()}

    with pytest.raises(Unfaithful, match="returned another value"):
        workflows.start(booking, {"n": 1}, restarts=True)
    assert workflows.start(booking, {"n": 2}, restarts=True, varying=["ticket"]).restarts == 1


def test_a_step_that_would_be_given_something_else_is_named(workflows):
    amounts = itertools.count()

    @nbflow.step(key=lambda amount: "july")
    def bill(amount: int) -> None: ...

    @nbflow.workflow
    def billing() -> None:
        bill(next(amounts))

    with pytest.raises(Unfaithful, match=r'"bill\[july\]" stopped the run(.|\n)*"amount" changed'):
        workflows.start(billing, restarts=True)


def test_a_failed_run_is_repaired_and_a_waiting_one_cancelled(workflows):
    def once_down(month):
        return [1 // (nbflow.context.attempt - 1)]

    run = workflows.start(payout, {"month": 1}, mocks={"fetch": once_down}, restarts=True)
    assert run.status == "failed"
    assert run.redo("fetch").resume().status == "waiting"
    assert run.cancel().resume().status == "cancelled"
