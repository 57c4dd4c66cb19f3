"""`nbflow.context`: what running code may know about its run and its attempt."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol

from xxhash import xxh3_64_intdigest

from nbflow.core import identity
from nbflow.core.errors import UsageError
from nbflow.core.events import Exchange
from nbflow.core.files import Stack
from nbflow.core.policy import Ruling
from nbflow.core.state import Task
from nbflow.engine import policy
from nbflow.engine.ledger import Ledger

if TYPE_CHECKING:
    from nbflow.engine.files.workspace import Use, Workspace
    from nbflow.engine.flow import Flow

MAX_STATE = 1 << 20


@dataclass(slots=True)
class Known:
    """What flow code has taken from its steps so far in this pass, and so the same on a replay.

    The dicts are replaced and never changed, which makes a snapshot free.
    """

    outputs: dict[str, Any] = field(default_factory=dict)
    state: dict[str, tuple[int, str]] = field(default_factory=dict)  # commit's number, and JSON
    secrets: set[str] = field(default_factory=set)
    stack: Stack = field(default_factory=Stack)  # the whole pass's, so no part of a snapshot
    workspace: "Workspace | None" = None  # likewise; made when the pass first needs a file
    showing: "Use | None" = None  # while an approval's evidence is being made

    def meet(self, task: Task) -> None:
        """Puts a step's files in their place among those of the pass."""
        files = task.files
        depth = files.depth if files and not task.kept else None
        (self.workspace or self.stack).meet(task.id, files.wrote if files else {}, depth)

    def snapshot(self) -> "Known":
        return Known(self.outputs, self.state, self.secrets, self.stack)

    def learn(self, task: Task, name: str | None = None, value: Any = None) -> None:
        if name is not None:
            self.outputs = self.outputs | {name: value}
        last = task.last if task.attempts else None
        if last and last.settled and last.settled.files:
            self.meet(task)
        if last and last.settled and last.settled.delta:
            delta = {key: (last.seq, text) for key, text in last.settled.delta.items()}
            self.state = self.state | {k: max(v, self.state.get(k, v)) for k, v in delta.items()}


@dataclass(slots=True)
class Branch:
    """One line of control in flow code: all of it if it is sync, else one asyncio task."""

    path: str = ""
    results: int = 0  # sums up the results that it has taken, in any order
    loops: str = ""
    forks: int = 0

    @classmethod
    def after(cls, results: str) -> "Branch":
        return cls(results=xxh3_64_intdigest(results.encode()))

    def consume(self, stamp: str) -> None:
        self.results = (self.results + xxh3_64_intdigest(stamp.encode())) % (1 << 64)

    def fork(self) -> "Branch":
        self.forks += 1
        return Branch(f"{self.path}.{self.forks}", self.results, self.loops)


@dataclass(slots=True)
class Frame:
    ledger: Ledger
    task: Task | None = None
    flow: "Flow | None" = None
    branch: Branch | None = None  # only flow code has one
    known: Known | None = None  # a step's, as of its dispatch
    stop: Callable[[], bool] | None = None
    delta: dict[str, str] = field(default_factory=dict)
    exchanges: list[Exchange] | None = None  # with models, by this attempt
    saw_cancellation: bool = False
    use: "Use | None" = None  # of the run's files, by this attempt
    alone: bool = False  # a step cell: nothing else writes while it runs
    inputs: Iterable[object] = ()  # the values that such a cell names
    relay: Callable[[str], None] | None = None  # in a worker process: has the driver log a line

    def cancelled(self) -> bool:
        run = self.ledger.refresh()
        return bool(
            run.cancelled or (self.task and self.task.dropped) or (self.stop and self.stop())
        )


class FlowFrame(Protocol):
    ledger: Ledger
    flow: "Flow"
    branch: Branch


current: ContextVar[Frame | None] = ContextVar("nbflow_frame", default=None)


def active() -> Frame | None:
    return current.get() or Context.cell


def flow_frame(what: str) -> FlowFrame:
    """The frame of flow code that is about to have an effect. Anywhere else it is refused."""
    frame = active()
    if frame and frame.task:
        raise UsageError(
            f'{what} is not possible inside step "{frame.task.id}": a step cannot wait or call '
            "another step. Move it to flow code."
        )
    if not (frame and frame.flow and frame.branch):
        raise UsageError(
            f"{what} is possible only in flow code: a %%flow cell or a @nbflow.workflow function. "
            "Nothing was done."
        )
    frame.flow.proceed()
    return frame  # type: ignore[return-value]


class Context:
    # A notebook runs one cell at a time, so threads that the cell starts can share its frame.
    cell: Frame | None = None

    def _frame(self) -> Frame:
        if (frame := active()) is None:
            raise UsageError("nbflow.context needs a run. Run the %%workflow cell first.")
        return frame

    def _task(self, what: str) -> Task:
        if (task := self._frame().task) is None:
            raise UsageError(f"nbflow.context.{what} exists only inside a step.")
        return task

    def _known(self) -> Known:
        frame = self._frame()
        return frame.known or (frame.flow.known if frame.flow else Known())

    @property
    def run_id(self) -> str:
        return self._frame().ledger.run.id

    @property
    def started_at(self) -> datetime:
        """When the run was created. The same on every pass."""
        return datetime.fromtimestamp(self._frame().ledger.run.created.at, UTC)

    @property
    def dry_run(self) -> bool:
        return self._frame().ledger.run.created.dry_run

    @property
    def tenant(self) -> str | None:
        return self._frame().ledger.run.created.tenant

    @property
    def principal(self) -> str:
        """Who started the run, or its parent."""
        return self._frame().ledger.run.created.by

    @property
    def step(self) -> str | None:
        task = self._frame().task
        return task.id if task else None

    @property
    def attempt(self) -> int:
        """Counts from 1, across retries, crashes and redos."""
        return len(self._task("attempt").attempts)

    @property
    def idempotency_key(self) -> str:
        """A UUID that changes only when a completed step is run again."""
        return identity.idempotency_key(self._frame().ledger.run, self._task("idempotency_key"))

    @property
    def cancelled(self) -> bool:
        """A step that has seen this true ends as cancelled: what it returns may be partial."""
        frame = self._frame()
        frame.saw_cancellation = frame.saw_cancellation or frame.cancelled()
        return frame.saw_cancellation

    @property
    def outputs(self) -> Mapping[str, Any]:
        """The latest result of each step function, by name."""
        return MappingProxyType(self._known().outputs)

    @property
    def state(self) -> Mapping[str, Any]:
        return MappingProxyType({k: json.loads(v) for k, (_, v) in self._known().state.items()})

    def update(self, **delta: Any) -> None:
        """Changes `state` when this step commits."""
        self._task("update")
        try:
            texts = {key: json.dumps(value, allow_nan=False) for key, value in delta.items()}
        except (TypeError, ValueError) as error:
            raise UsageError(f"nbflow.context.update takes JSON values: {error}.") from None
        merged = self._frame().delta | texts
        if sum(map(len, merged.values())) > MAX_STATE:
            raise UsageError("A step may put 1 MiB into the state. Return larger values instead.")
        self._frame().delta = merged

    def check(self, action: str, resource: str = "") -> Ruling:
        """What the project's policy says of the run's principal, with its reason."""
        return policy.rule(self._frame().ledger, self.principal, action, resource)

    def can(self, action: str, resource: str = "") -> bool:
        return self.check(action, resource).allowed

    def authorize(self, action: str, resource: str = "") -> None:
        """Raises `PermissionDenied`, and journals that, unless the policy allows it."""
        policy.require(self._frame().ledger, self.principal, action, resource)


context = Context()


def enter_cell(frame: Frame | None) -> None:
    Context.cell = frame
