"""What is known of a run. Only the fold writes these objects."""

from typing import Literal

from msgspec import Struct

from nbflow.core import events as ev

Status = Literal[
    "running", "idle", "waiting", "attention", "completed", "failed", "rejected", "cancelled"
]
TaskState = ev.Ending | Literal["new", "running", "skipped"]
WaitState = Literal["waiting", "approved", "rejected", "timed_out", "cancelled", "skipped", "void"]


class Attempt(Struct):
    started: ev.Started
    settled: ev.Settled | None = None


class Task(Struct):
    id: str
    state: TaskState = "new"
    attempts: list[Attempt] = []
    fingerprint: ev.Fingerprint | None = None  # None: a Keep accepts the next one met
    generation: int = 0  # how often a completed task was begun anew
    redo: bool = False  # a person allowed one more attempt
    kept: ev.Keep | None = None
    dismissed: bool = False  # a person said what became of this missing step

    @property
    def last(self) -> Attempt:
        return self.attempts[-1]

    @property
    def values(self) -> dict[str, str]:
        settled = self.last.settled if self.state == "completed" else None
        return settled.values if settled else {}

    @property
    def in_doubt(self) -> bool:
        """Whether the last attempt ended, or was left open, with no known outcome."""
        return self.state in ("running", "unknown", "timed_out")


class Wait(Struct):
    requested: ev.Requested
    state: WaitState = "waiting"
    answer: ev.Answered | None = None
    ended_at: float | None = None

    @property
    def id(self) -> str:
        return self.requested.request

    @property
    def name(self) -> str:
        return self.requested.effect

    @property
    def passed(self) -> bool:
        return self.state in ("approved", "skipped")

    @property
    def refused(self) -> bool:
        return self.state in ("rejected", "timed_out", "cancelled")


class Run(Struct):
    id: str
    created: ev.Created
    seq: int = 1
    updated_at: float = 0.0
    opened: ev.Opened | None = None
    order: dict[str, None] = {}  # every effect, as first met
    tasks: dict[str, Task] = {}  # by effect
    waits: dict[str, Wait] = {}  # by effect: the latest request
    gates: dict[str, Wait] = {}  # those of the waits that are approval cells
    requests: dict[str, Wait] = {}  # by request id, void ones too
    pending: dict[str, Wait] = {}  # those of the requests that are open
    doubts: dict[str, Task] = {}  # those of the tasks that are in doubt
    stop: ev.Stopped | None = None
    completed: ev.Completed | None = None
    cancelled: ev.Cancelled | None = None
    drifted_from: str | None = None  # until a person says which run is meant
    merged_into: str | None = None  # they said: the earlier one
    pruned: set[str] = set()  # blobs that the run no longer holds on to

    def status(self, driven: bool) -> Status:
        """`driven` says whether a live process holds the run's lock."""
        if self.cancelled:
            return "cancelled"
        if self.stop:
            return "failed" if self.stop.reason == "failed" else "attention"
        if self.completed:
            return "completed"
        if any(gate.refused for gate in self.gates.values()):
            return "rejected"
        if driven and (self.doubts or not self.pending):
            return "running"
        if self.stuck():
            return "attention"
        return "waiting" if self.pending else "idle"

    def stuck(self) -> Task | None:
        """A task in doubt that no pass may try again by itself."""
        for task in self.doubts.values():
            started = task.last.started
            if not (started.pure or task.redo or task.dismissed or started.retry < started.retries):
                return task
        return None

    def blobs(self) -> dict[str, list[tuple[str, str]]]:
        """The files that the run holds on to, each with the (effect, variable) that name it."""
        holders: list[ev.Settled | ev.Requested] = [w.requested for w in self.requests.values()]
        holders += [a.settled for t in self.tasks.values() for a in t.attempts if a.settled]
        found: dict[str, list[tuple[str, str]]] = {}
        for holder in holders:
            for variable, keys in holder.blobs.items():
                for key in set(keys) - self.pruned:
                    found.setdefault(key, []).append((holder.effect, variable))
        return found
