"""The `workflows` fixture's value."""

from collections.abc import Callable, Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from nbflow.api.workflow import Workflow
from nbflow.core.errors import UsageError
from nbflow.core.words import Duration, seconds
from nbflow.testing.script import Answers, Event, Plan, spelled_out
from nbflow.testing.subjects import FunctionSubject, NotebookSubject, Subject
from nbflow.testing.trial import Trial
from nbflow.testing.world import World

__tracebackhide__ = True

T = TypeVar("T")


class Workflows:
    def __init__(
        self,
        world: World,
        twin: World,
        *,
        restarts: bool,
        module: ModuleType | None,
        tell: Callable[[str], None],
    ) -> None:
        self._world, self._twin, self._restarts = world, twin, restarts
        self._module, self._tell = module, tell
        self.folder = world.folder  # stands for the workflow's folder when files are promoted

    def start(
        self,
        workflow: Workflow[..., T] | str | PathLike[str],
        inputs: Mapping[str, Any] | None = None,
        *,
        answers: Answers | None = None,
        events: Sequence[Event] = (),
        mocks: Mapping[str, Any] | None = None,
        restarts: bool | None = None,
        varying: Collection[str] = (),
    ) -> Trial[T]:
        """Opens or rejoins the run of a notebook or a function, and goes on to its next stop."""
        subject = self._subject(workflow, inputs or {}, events)
        named = {getattr(step, "__name__", step): mock for step, mock in (mocks or {}).items()}
        plan = Plan(spelled_out(answers or {}), named, subject.cells, subject.declared)
        twin = self._twin if (self._restarts if restarts is None else restarts) else None
        varying = [varying] if isinstance(varying, str) else varying
        return Trial(subject, plan, self._world, twin, varying, self._tell)

    def skip(self, duration: Duration) -> None:
        """Moves nbflow's clock on, for this process and for the kernels that follow."""
        for world in (self._world, self._twin):
            world.skip(seconds(duration))

    def _subject(
        self, workflow: object, inputs: Mapping[str, Any], events: Sequence[Event]
    ) -> Subject:
        if isinstance(workflow, Workflow):
            return FunctionSubject(workflow, inputs, events)
        if isinstance(workflow, str | PathLike):
            return NotebookSubject(Path(workflow), inputs, events, self._module)
        raise UsageError(f"{workflow!r} is neither a notebook's path nor a @nbflow.workflow.")
