"""The life of a task: started, attempted, settled, and retried while retries are left.

The start of a task that is not pure is synced before its body runs, and every outcome is synced
before anyone sees it. The caller holds the run's lock and has the core's leave to execute.
"""

from collections.abc import Callable
from typing import Protocol

from msgspec import Raw, Struct

from nbflow.core import actions
from nbflow.core import events as ev
from nbflow.core.decide import Call, backoff
from nbflow.core.state import Run
from nbflow.engine import clock
from nbflow.engine.context import Frame, current
from nbflow.engine.drivers import Driver, TimedOut
from nbflow.engine.failures import unwrap
from nbflow.engine.ledger import Ledger


class Left(Struct):
    """What an attempt left behind, in the terms of `Settled`."""

    values: dict[str, str] = {}
    record: Raw = ev.NOTHING
    blobs: dict[str, list[str]] = {}
    failure: ev.Failure | None = None


class Body(Protocol):
    """What differs between a cell and a function."""

    def prepare(self) -> None:
        """Gets ready for an attempt. If this raises, none is made."""

    async def attempt(self, frame: Frame) -> None: ...

    def record(self, error: BaseException | None) -> Left:
        """Stores what the attempt left. It must not raise: the attempt has happened."""


Admit = Callable[[Run], list[str]]  # raises to refuse; returns the approvals that were passed


async def perform(
    ledger: Ledger, call: Call, body: Body, driver: Driver, admit: Admit, retry: int = 0
) -> BaseException | None:
    """Returns the error that ended the last attempt, if any."""
    body.prepare()
    while True:
        _start(ledger, call, admit, retry)
        error = await _attempt(ledger, call, body, driver)
        left = body.record(error)
        ledger.add(
            ev.Settled(
                at=clock.now(),
                effect=call.effect,
                ending=_ending(error),
                values=left.values,
                record=left.record,
                blobs=left.blobs,
                failure=left.failure,
            )
        )
        if not isinstance(error, Exception) or retry >= call.retries:
            return error
        retry += 1
        await driver.pause(backoff(retry))
        body.prepare()


def _start(ledger: Ledger, call: Call, admit: Admit, retry: int) -> None:
    def plan(run: Run, now: float) -> list[ev.Event]:
        actions.require_live(run)
        started = ev.Started(
            at=now,
            effect=call.effect,
            fingerprint=call.fingerprint,
            kind=call.kind,
            pure=call.pure,
            retries=call.retries,
            retry=retry,
            code=call.code,
            condition=call.condition,
            behind=admit(run),
        )
        return [started]

    ledger.commit(plan, sync=not call.pure)


async def _attempt(ledger: Ledger, call: Call, body: Body, driver: Driver) -> BaseException | None:
    frame = Frame(ledger, ledger.run.tasks[call.effect])
    token = current.set(frame)
    try:
        if call.timeout is None:
            await body.attempt(frame)
        else:
            async with driver.limit(call.timeout):
                await body.attempt(frame)
    except BaseException as error:
        return unwrap(error)
    finally:
        current.reset(token)
    return None


def _ending(error: BaseException | None) -> ev.Ending:
    if error is None:
        return "completed"
    if isinstance(error, TimedOut):
        return "timed_out"
    return "failed" if isinstance(error, Exception | SystemExit) else "unknown"
