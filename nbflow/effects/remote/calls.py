"""A step's call as a task whose attempts run in workers."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from nbflow.core.decide import Call, after_error
from nbflow.core.errors import Refused, UsageError, WorkerLost
from nbflow.core.state import Task
from nbflow.effects.outcomes import CallBody
from nbflow.effects.remote import parcels, thrown
from nbflow.effects.remote.errand import Errand, NotBegun
from nbflow.effects.remote.worker import Order, Report, undelivered
from nbflow.engine.context import Frame
from nbflow.engine.drivers import Driver, Sync
from nbflow.engine.flow import Flow
from nbflow.engine.lanes import Lane
from nbflow.engine.tasks import TaskHandle
from nbflow.values.refill import can_refill, refill

Send = Callable[[str, Order], Errand]


def unsendable(step: str, trouble: Exception) -> UsageError:
    return UsageError(
        f'Step "{step}" cannot be sent to another process: {trouble}. Make that inside the step '
        "instead of passing or referring to it, or map the step on threads."
    )


class RemoteBody:
    """Attempts in a worker, and records and replays as the local body does."""

    def __init__(
        self,
        local: CallBody,
        call: Call,
        order: Order,
        check: Callable[[Any], Any],
        send: Send,
    ) -> None:
        self._local, self._call, self._check, self._send = local, call, check, send
        self.order, self.arguments = order, local.arguments
        self.record, self.replay = local.record, local.replay
        self.stopped: Callable[[], bool] = bool
        self._errand: Errand | None = None

    @property
    def value(self) -> Any:
        return self._local.value

    @property
    def stamp(self) -> str:
        return self._local.stamp

    def prepare(self) -> None:
        self._local.prepare()
        self._errand = self._send(self._call.effect, self.order)
        self._errand.await_worker(self.stopped)

    async def attempt(self, frame: Frame) -> None:
        errand = self._errand
        assert errand
        try:
            report = errand.attend(frame, pure=self._call.pure, timeout=self._call.timeout)
        finally:
            self.close()
        frame.delta, frame.saw_cancellation = report.delta, report.saw_cancellation
        self._local.value = self._check(self._take(report, errand.table))

    def _take(self, report: Report, table: parcels.Table) -> Any:
        try:
            for name, data in report.changed.items():
                if can_refill(self.arguments[name], copy := table.loads(data)):
                    refill(self.arguments[name], copy)
            if report.error is None:
                return table.loads(report.value)
        except Exception as trouble:
            raise undelivered(self._call.effect, trouble) from None
        raise thrown.unpack(report.error, table)

    def close(self) -> None:
        errand, self._errand = self._errand, None
        if errand:
            errand.close()


class _Untimed(Sync):
    """The worker keeps the time, so that an attempt has stopped before the next begins."""

    def limit(self, seconds: float) -> AbstractAsyncContextManager[None]:  # type: ignore[override]
        return nullcontext()


class RemoteHandle(TaskHandle[Any]):
    def __init__(self, flow: Flow, call: Call, work: Any, lane: Lane | None) -> None:
        super().__init__(flow, call, work, lane)
        self._body: RemoteBody = work
        self._body.stopped = self._stopped

    def launch(self) -> None:
        """The lane is still held, so one bad item refuses the whole batch."""
        try:
            parcels.rehearse(self._body.order)
        except Exception as trouble:
            raise unsendable(self.effect, trouble) from None
        super().launch()

    async def _perform(self, frame: Frame, call: Call, driver: Driver) -> None:
        try:
            await super()._perform(frame, call, _Untimed())
        except NotBegun as why:
            if self._stopped():
                self.settle(self.flow.ledger.now(), error=self._cancellation())
            else:
                self.flow.obstacles.append(why)
        finally:
            self._body.close()

    def _ended(self, task: Task, error: BaseException | None) -> None:
        ledger = self.flow.ledger
        lost = isinstance(error, WorkerLost) and not self.cancelled
        if error and lost and not after_error(ledger.run, self.call, ledger.now()):
            # It is no failure of the step's, and the next pass may run it.
            self.flow.obstacles.append(Refused(str(error)))
        else:
            super()._ended(task, error)
