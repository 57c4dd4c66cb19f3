"""What a step in a worker sees of its run. Whatever changes, it asks the driver."""

import pickle
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

from nbflow.core import events as ev
from nbflow.core.errors import UsageError
from nbflow.core.policy import Policy
from nbflow.core.state import Attempt, Run, Task
from nbflow.effects.remote.desks import Line
from nbflow.effects.remote.parcels import Table
from nbflow.engine.context import Frame, Known
from nbflow.engine.ledger import Ledger

FRESH = 0.05  # seconds for which "not cancelled" is believed, so a tight loop may ask


class Leave(NamedTuple):
    """The driver's word that the start is journaled, with the facts of the attempt."""

    run: str
    created: ev.Created
    task: Task
    policy: Policy | None
    state: dict[str, tuple[int, str]]
    outputs: list[str]

    @classmethod
    def of(cls, frame: Frame) -> "Leave":
        task, known, run = frame.task, frame.known, frame.ledger.run
        assert task and known
        starts = [Attempt(each.started) for each in task.attempts]
        slim = Task(task.id, attempts=starts, generation=task.generation)
        return cls(run.id, run.created, slim, frame.ledger.policy, known.state, list(known.outputs))


def ask(line: Line, what: str, about: Any = None) -> Any:
    """None if the driver has gone, or has given up on this call."""
    answer = line(pickle.dumps((what, about)))
    return pickle.loads(answer) if answer else None


class Outpost(Ledger):
    """Stands in for the ledger, and has no journal."""

    def __init__(self, leave: Leave, line: Line) -> None:
        self.run, self.policy = Run(leave.run, leave.created), leave.policy
        self._line, self._step = line, leave.task.id
        self._believed_until = 0.0

    def __getattr__(self, name: str) -> Any:
        raise UsageError(
            f'Step "{self._step}" runs in another process, where the journal, files and models '
            "of its run are out of reach. Use them in another step, or map it on threads."
        )

    def refresh(self) -> Run:
        return self.run

    def add(self, *events: ev.Event, sync: bool = True) -> None:
        ask(self._line, "add", events)

    def say(self, text: str) -> None:
        ask(self._line, "log", text)

    def stopped(self) -> bool:
        if time.monotonic() < self._believed_until:
            return False
        if ask(self._line, "cancelled") is not False:
            return True
        self._believed_until = time.monotonic() + FRESH
        return False


class Outputs(Mapping[str, Any]):
    """Fetched when they are read: most steps read none, and they may be large."""

    def __init__(self, names: list[str], line: Line, table: Table) -> None:
        self._names, self._line, self._table = names, line, table
        self._fetched: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        if name not in self._fetched:
            answer = ask(self._line, "output", name) or "the run's driver has gone"
            if isinstance(answer, str):
                raise UsageError(
                    f'The output of "{name}" cannot be sent to another process: {answer}. '
                    "Pass what the step needs of it as an argument."
                )
            self._fetched[name] = self._table.receive(answer)
        return self._fetched[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def frame_of(leave: Leave, line: Line, table: Table) -> Frame:
    outpost = Outpost(leave, line)
    known = Known(cast("dict[str, Any]", Outputs(leave.outputs, line, table)), leave.state)
    return Frame(outpost, leave.task, known=known, stop=outpost.stopped, relay=outpost.say)
