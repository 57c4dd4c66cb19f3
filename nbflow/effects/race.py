"""`race`: the first of several effects wins, and the rest are cancelled."""

from collections.abc import Iterable
from typing import Any

from nbflow.core import events as ev
from nbflow.core.errors import UsageError
from nbflow.core.state import Run
from nbflow.effects.effect import Effect, identify
from nbflow.effects.gather import handles_in
from nbflow.engine.context import FlowFrame, Frame, flow_frame
from nbflow.engine.handles import Handle
from nbflow.values.digest import digest


class Race(Handle[Handle[Any]]):
    def __init__(self, frame: FlowFrame, members: list[Handle[Any]]) -> None:
        ids = [member.effect for member in members]
        super().__init__(frame.flow, identify(frame, "race", None, digest(sorted(ids))[:12]))
        self._members = dict(zip(ids, members, strict=True))
        if self.effect not in frame.ledger.run.races:
            # Journaled now, so that a deadline wins on time even while no process is awake.
            frame.ledger.commit(self._beginning)
        for member in members:
            member.watch(lambda _: self.flow.soon(self._judge))
        self._judge()

    def _beginning(self, run: Run, now: float) -> list[ev.Event]:
        """After an edit, what is left of the earlier race must not win against these members."""
        earlier = dict.fromkeys(run.racing[name] for name in self._members if name in run.racing)
        rivals = dict.fromkeys(name for race in earlier for name in run.races[race].members)
        left = [
            ev.Closed(at=now, request=wait.id, state="void")
            for wait in filter(None, map(run.waits.get, rivals))
            if wait.state == "waiting" and wait.id not in self.flow.open
        ]
        return [*left, ev.Raced(at=now, effect=self.effect, members=list(self._members))]

    def _judge(self) -> None:
        if self.settled_at is not None:
            return
        run = self.flow.ledger.run
        ended = [member for member in self._members.values() if member.settled_at is not None]
        if not ended:
            return
        first = min(ended, key=lambda member: member.settled_at or 0)
        self.flow.ledger.commit(lambda run, now: self._verdict(run, first, now))
        winner = self._members[run.races[self.effect].winner or ""]
        for loser in (member for member in self._members.values() if member is not winner):
            loser.dropped()
        if winner.settled_at is not None:  # an approval that won may have become void since
            self.settle(winner.settled_at, winner)

    def _verdict(self, run: Run, first: Handle[Any], now: float) -> list[ev.Event]:
        winner = run.races[self.effect].winner
        won = ev.Raced(at=now, effect=self.effect, members=list(self._members), winner=first.effect)
        losers = (m for name, m in self._members.items() if name != (winner or first.effect))
        return [*([] if winner else [won]), *(e for loser in losers for e in loser.dropping(now))]

    def take(self, frame: Frame | None) -> Handle[Any]:
        winner = super().take(frame)
        if winner.error is not None:  # or `race(review, late) is review` would pass a rejection
            self.flow.unseen[winner] = None
            self.flow.pressing.append(winner)
        elif isinstance(winner, Race):
            winner.take(frame)
        return winner

    def dropping(self, now: float) -> list[ev.Event]:
        return [event for member in self._members.values() for event in member.dropping(now)]

    def dropped(self) -> None:
        for member in self._members.values():
            member.dropped()


@Effect
def race(*handles: Handle[Any] | Iterable[Handle[Any]]) -> Handle[Handle[Any]]:
    """Returns the handle that ends first. If it failed, the next effect raises that failure,
    unless flow code has asked for its `result()`."""
    frame, members = flow_frame("nbflow.race"), handles_in("race", handles)
    if not members:
        raise UsageError("race needs at least one handle.")
    return Race(frame, members)
