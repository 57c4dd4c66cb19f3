"""`nbflow.context`: what running code may know about its run and its attempt."""

from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime

from nbflow.core import identity
from nbflow.core.errors import UsageError
from nbflow.core.state import Task
from nbflow.engine.ledger import Ledger


@dataclass(slots=True)
class Frame:
    ledger: Ledger
    task: Task | None = None


current: ContextVar[Frame | None] = ContextVar("nbflow_frame", default=None)


class Context:
    # A notebook runs one cell at a time, so threads that the cell starts can share its frame.
    _cell: Frame | None = None

    def _frame(self) -> Frame:
        frame = current.get() or self._cell
        if frame is None:
            raise UsageError("nbflow.context needs a run. Run the %%workflow cell first.")
        return frame

    def _task(self, what: str) -> Task:
        task = self._frame().task
        if task is None:
            raise UsageError(f"nbflow.context.{what} exists only inside a step.")
        return task

    @property
    def run_id(self) -> str:
        return self._frame().ledger.run.id

    @property
    def started_at(self) -> datetime:
        """When the run was created. The same on every pass."""
        return datetime.fromtimestamp(self._frame().ledger.run.created.at, UTC)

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
        return self._frame().ledger.refresh().cancelled is not None


context = Context()


def enter_cell(frame: Frame | None) -> None:
    Context._cell = frame
