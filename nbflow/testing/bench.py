"""The probe of one pass: it mocks and counts steps, gives answers, and stops for a restart."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any

from nbflow.core.errors import Suspended, UsageError
from nbflow.core.script import Script
from nbflow.core.state import Task, Wait
from nbflow.engine import clock, probe
from nbflow.engine.approvals import Form, follow_script
from nbflow.engine.context import active
from nbflow.engine.flow import POLL, Flow
from nbflow.engine.ledger import Ledger
from nbflow.testing import answering, mocks
from nbflow.testing.script import Call, Plan
from nbflow.testing.world import replaced


class Restart(Suspended):
    """Ends a pass after a step, so that the next one has to replay it."""


Note = Call | Restart | UsageError


class Bench:
    def __init__(self, plan: Plan, note: Callable[[Note], None]) -> None:
        self._plan, self._note = plan, note
        self._tried: dict[Flow, list[Task]] = {}
        self._child_stopped = False

    @contextmanager
    def installed(self) -> Iterator[None]:
        from nbflow.cells import approval as in_cells
        from nbflow.effects import approval as in_flows

        with (
            replaced(probe, "current", self),
            replaced(in_cells, "follow_script", self._answer),
            replaced(in_flows, "follow_script", self._answer),
        ):
            yield

    @contextmanager
    def _noting_mistakes(self) -> Iterator[None]:
        """A mistake in the test must reach it, even if the workflow catches the exception."""
        try:
            yield
        except UsageError as mistake:
            self._note(mistake)
            raise

    def _answer(self, ledger: Ledger, wait: Wait, form: Form, script: Script) -> None:
        with self._noting_mistakes():
            answering.answer(self._plan, ledger, wait, form)
        follow_script(ledger, wait, form, script)

    def _begin(self, name: str, inputs: Mapping[str, Any]) -> bool:
        """Returns whether the step is mocked."""
        frame, mocked = active(), name in self._plan.mocks
        assert frame and frame.task and frame.flow
        if frame.task.touches_world and not mocked:  # a misspelt mock may have been meant for it
            with self._noting_mistakes():
                mocks.require_steps(self._plan, probe.steps, completed=False)
        self._note(Call(name, dict(inputs), mocked))
        if self._plan.restarts:
            self._tried.setdefault(frame.flow, []).append(frame.task)
        return mocked

    def function(
        self, name: str, real: Callable[..., Any], arguments: Mapping[str, Any]
    ) -> Callable[..., Any]:
        def attempt(*args: Any, **kwargs: Any) -> Any:
            if self._begin(name, arguments):
                return mocks.outcome(self._plan.mocks[name], *args, **kwargs)
            return real(*args, **kwargs)

        return attempt

    def cell(
        self, name: str, namespace: dict[str, Any], reads: Collection[str], names: Collection[str]
    ) -> bool:
        if name not in self._plan.cells:  # an approval's evidence
            return False
        read = {each: namespace[each] for each in reads if each in namespace}
        data = {
            n: v for n, v in read.items() if not isinstance(v, ModuleType | FunctionType | type)
        }
        if not self._begin(name, data):
            return False
        mock = self._plan.mocks[name]
        with self._noting_mistakes():
            left = mocks.outcome(mock, **mocks.wanted(name, mock, namespace))
            mocks.require_variables(name, left, names, namespace)
        namespace.update(left)
        return True

    def between(self, flow: Flow) -> None:
        if not self._due(flow):
            return
        run = flow.ledger.run
        if not flow.branches:
            with flow.changed:  # a worker hands over its result a moment before it leaves
                flow.changed.wait_for(lambda: not flow.busy or run.doubts, POLL)
        if flow.busy:  # a step in flight may be waiting for flow code to cancel it
            return
        self._child_stopped |= run.created.parent is not None
        flow.halt = restart = Restart(f"The test restarts run {run.id} here.")
        self._note(restart)
        raise restart

    def _due(self, flow: Flow) -> bool:
        run = flow.ledger.run
        if flow.halt is not None or flow.stopping or flow.unseen:
            return False
        if run.created.parent and run.pending:  # its parent would not drive a waiting child again
            return False
        if self._child_stopped and not run.created.parent:
            return True
        return any(task.state == "completed" for task in self._tried.get(flow, ()))

    def looking(self, flow: Flow) -> None:
        if not flow.busy:
            self.between(flow)
        # Async code rests on its event loop, whose clock is not ours.
        if flow.branches and not flow.busy and (seconds := flow.patience()):
            clock.pause(seconds)
            flow.wake()
