"""The driver's side of one attempt in a worker."""

import math
import pickle
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from nbflow.core.errors import Refused, UsageError, WorkerLost
from nbflow.effects.log import log
from nbflow.effects.remote.desks import Desk, Question
from nbflow.effects.remote.outpost import Leave
from nbflow.effects.remote.parcels import Table
from nbflow.effects.remote.worker import Report
from nbflow.engine.context import Frame
from nbflow.engine.drivers import timed_out
from nbflow.engine.flow import POLL

GRACE = 5.0  # seconds that a worker has to report its own timeout


class NotBegun(Refused):
    """The executor did not take the call. Nothing was journaled."""


def executor_failed(step: str, trouble: BaseException) -> NotBegun:
    return NotBegun(
        f'Step "{step}" was not begun, because its executor has stopped: {trouble!r}. '
        "Resume the run with a new executor."
    )


class Errand:
    def __init__(self, step: str, table: Table, desk: Desk, future: Future[Report | str]) -> None:
        self._step, self.table, self._desk, self._future = step, table, desk, future
        future.add_done_callback(lambda _: desk.ring())

    def await_worker(self, stopped: Callable[[], bool]) -> None:
        """Until a worker has loaded the call, and asks for leave to begin."""
        while not stopped():
            if question := self._desk.listen(POLL):
                self._begin: Question = question
                return
            if self._future.done():
                try:
                    why = self._future.result()
                except Exception as trouble:
                    raise executor_failed(self._step, trouble) from None
                raise UsageError(f'Step "{self._step}" was not begun: {why}.')
        raise NotBegun(f'Step "{self._step}" was cancelled.')

    def attend(self, frame: Frame, *, pure: bool, timeout: float | None) -> Report:
        """Gives leave, and answers the step's questions until it has ended."""
        question: Question | None = self._begin
        deadline = math.inf
        while not self._future.done():
            if question:
                what, about = pickle.loads(question.data)
                if what == "begin":
                    if question is not self._begin and not pure:
                        raise self._lost("the engine tried to execute it again")
                    deadline = time.monotonic() + (timeout or math.inf) + GRACE
                question.answer(pickle.dumps(self._answer(frame, what, about)))
            if timeout and time.monotonic() > deadline:
                raise timed_out(timeout)
            question = self._desk.listen(POLL)
        try:
            report = self._future.result()
        except Exception as trouble:
            raise self._lost(repr(trouble)) from None
        if isinstance(report, str):
            raise self._lost(report)
        return report

    def _answer(self, frame: Frame, what: str, about: Any) -> Any:
        match what:
            case "begin":
                return Leave.of(frame)
            case "cancelled":
                return frame.cancelled()
            case "log":
                log(about)
            case "add":
                frame.ledger.add(*about)
            case "output":
                assert frame.known
                try:
                    return self.table.send(frame.known.outputs[about])
                except Exception as trouble:
                    return repr(trouble)
        return None

    def _lost(self, how: str) -> WorkerLost:
        return WorkerLost(
            f'Step "{self._step}" lost its worker: {how}. Resume the run with a working executor.'
        )

    def close(self) -> None:
        """A call that is still queued will get no leave, so its future needs no cancelling."""
        self._desk.close()
