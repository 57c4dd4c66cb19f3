import json

import nbflow
from nbflow import host

DAY = 86400


@nbflow.step(retries=1)
def quote(item: str) -> int:
    raise AssertionError("the host executes steps")


@nbflow.step
def order(item: str, reference: str) -> str:
    raise AssertionError("the host executes steps")


@nbflow.workflow
def buy(items: list[str]) -> str:
    total = sum(quote.map(items))
    review = nbflow.approval.submit("review", f"Spend {total}?")
    if nbflow.race(review, nbflow.sleep.submit("3d")) is not review:
        return "late"
    return order(items[0], str(nbflow.uuid()))


def quoted():
    turn = host.start(buy, {"items": ["ink", "pen"]}, run="buy-1", now=0)
    ink, pen = turn.commands
    assert (ink.name, ink.arguments, turn.status) == ("quote", {"item": "ink"}, "running")
    turn = host.advance(buy, turn.checkpoint, pen.id, error="busy", now=1)
    assert turn.commands == [pen]
    turn = host.advance(buy, turn.checkpoint, pen.id, 2, now=2)
    assert host.advance(buy, turn.checkpoint, pen.id, 99, now=3).checkpoint == turn.checkpoint
    return host.advance(buy, turn.checkpoint, ink.id, 5, now=4)


def test_equal_calls_give_equal_turns_and_touch_no_disk(project):
    turn = quoted()
    assert turn == quoted()
    assert json.loads(turn.checkpoint)["run"] == "buy-1"
    review, timer = turn.commands
    assert (review.arguments, timer.deadline) == ({"title": "Spend 7?"}, 4 + 3 * DAY)
    assert host.resume(buy, turn.checkpoint, now=5).commands == [review, timer]
    assert host.advance(buy, turn.checkpoint, now=4 * DAY).result == "late"
    assert not project.journal.exists()


def test_a_lost_command_is_issued_again_only_where_that_is_safe():
    first = host.start(buy, {"items": ["ink"]}, run="buy-1", now=0)
    assert host.resume(buy, first.checkpoint, now=1).commands == first.commands
    turn = quoted()
    answer = {"action": "approve", "by": "me"}
    turn = host.advance(buy, turn.checkpoint, turn.commands[0].id, answer, now=5)
    lost = host.resume(buy, turn.checkpoint, now=6)
    assert (lost.status, lost.commands) == ("attention", [])
    assert host.advance(buy, lost.checkpoint, turn.commands[0].id, "o-1", now=7).result == "o-1"
