"""One driver for each run, by an advisory lock of the session that carries its commits.

The server frees the lock when that session ends. The driver's commits go through no other
session, so from then on it is fenced, whether or not it has noticed.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from nbflow.core.errors import JournalError, Unreachable
from nbflow.journal.postgres.session import Line, Session
from nbflow.journal.who import process

_POLL = 0.05

_TRY = "SELECT pg_try_advisory_lock($1::bigint)"
_RELEASE = "SELECT pg_advisory_unlock($1::bigint)"
_HOLDER = """
SELECT (SELECT application_name FROM pg_stat_get_activity(pid)) FROM pg_locks
WHERE locktype = 'advisory' AND granted AND objsubid = 1
AND (classid::bigint << 32 | objid::bigint) = $1::bigint
AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


class Hold(NamedTuple):
    run: str
    thread: int
    session: Session


class Locks:
    def __init__(self, line: Line) -> None:
        self._line, self._pid = line, os.getpid()
        self._held: dict[str, Hold] = {}  # a session may take its lock twice, so threads ask here
        self._mutex = threading.Lock()
        self._heart: threading.Thread | None = None

    @contextmanager
    def hold(self, run: str, waiting: Callable[[str], None]) -> Iterator[None]:
        if (held := self._held.get(run)) and held.thread == threading.get_ident():
            yield
            return
        told = False
        while not self._take(run):
            if not told and (holder := self.holder(run)):
                waiting(holder)
                told = True
            time.sleep(_POLL)
        try:
            yield
        finally:
            if os.getpid() == self._pid:  # a forked child never held it
                self._release(run)

    def holder(self, run: str) -> str | None:
        if (held := self._held.get(run)) and not held.session.lost:
            return process()
        found = self._line.call(_HOLDER, [_key(run)])
        return found[0][0].decode() or "another process" if found else None

    def binding(self, run: str) -> Hold | None:
        """The lock that a commit depends on: the run's own, or else any that this thread has."""
        if held := self._held.get(run):
            return held
        thread = threading.get_ident()
        return next((held for held in list(self._held.values()) if held.thread == thread), None)

    def require(self, run: str) -> None:
        if held := self.binding(run):
            try:
                held.session.call("SELECT 1")  # only its use shows that a session has ended
            except Unreachable:
                raise self.fenced(held) from None
        elif holder := self.holder(run):  # a step's thread may outlive its driver
            raise JournalError(f"Run {run} has passed to {holder}. Leave it to that process.")

    def fenced(self, held: Hold) -> JournalError:
        return JournalError(
            f"This process lost its connection to {self._line.location}, and with it the lock on "
            f"run {held.run}, so it can commit nothing more. Resume the run to go on."
        )

    def _take(self, run: str) -> bool:
        with self._mutex:
            if run in self._held:
                return False
            outer = self.binding(run)
            session = outer.session if outer else self._line.session()
            try:
                return self._try(session, run)
            except Unreachable:
                if outer:
                    raise self.fenced(outer) from None
                return self._try(self._line.session(), run)

    def _try(self, session: Session, run: str) -> bool:
        try:
            if session.call(_TRY, [_key(run)]) != [[b"t"]]:
                return False
            self._held[run] = Hold(run, threading.get_ident(), session)
        except BaseException:  # an interrupt may have come after the lock was granted
            with suppress(JournalError):
                session.call(_RELEASE, [_key(run)])
            raise
        if self._heart is None:
            self._heart = threading.Thread(target=self._beat, args=[session.lease], daemon=True)
            self._heart.start()
        return True

    def _release(self, run: str) -> None:
        with self._mutex, suppress(Unreachable):  # then it is free already
            self._held.pop(run).session.call(_RELEASE, [_key(run)])

    def _beat(self, lease: float) -> None:
        """Keeps the session alive through a long step. A frozen process loses it."""
        never = threading.Event()  # unlike time.sleep, users' tests do not replace it
        while not never.wait(lease / 5):
            for session in {held.session for held in list(self._held.values())}:
                with suppress(JournalError):  # the driver learns of it at its next commit
                    session.call("SELECT 1")


def _key(run: str) -> bytes:
    return b"%d" % (xxh3_64_intdigest(run.encode(errors="replace")) >> 1)
