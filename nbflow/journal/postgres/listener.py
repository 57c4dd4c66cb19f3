"""Whether anyone has committed, as the server tells unasked."""

import time
from contextlib import suppress

import psycopg

from nbflow.core.errors import JournalError
from nbflow.journal.postgres import server
from nbflow.journal.postgres.log import CHANNEL

_RETRY = 1.0  # seconds between tries at a server that is away


class Listener:
    def __init__(self, location: str) -> None:
        self._location = location
        self._db: server.Connection | None = None
        self._next_try = 0.0

    def heard(self) -> bool:
        """Since the last call, without waiting. Around a gap in listening it says yes."""
        if self._db:
            with suppress(psycopg.Error):
                wire = self._db.pgconn
                wire.consume_input()
                return bool(list(iter(wire.notifies, None)))
            self.close()
        if time.monotonic() < self._next_try:
            return False
        try:
            self._db = server.connect(self._location, idle=0)
            self._db.execute(f"LISTEN {CHANNEL}")
        except (JournalError, psycopg.Error):  # the caller's next read names the cause
            self.close()
            self._next_try = time.monotonic() + _RETRY
        return True

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    __del__ = close
