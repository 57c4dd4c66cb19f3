"""The one connection that carries a process's locks and commits, so that both end together.

It speaks to libpq directly. A statement then costs half as much, has a deadline, and can be
interrupted, as by a step's timeout, without the loss of the session and its locks.
"""

import selectors
import threading
from collections.abc import Sequence
from contextlib import suppress

import psycopg
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult

from nbflow.core.errors import Unreachable
from nbflow.journal.postgres import schema, server

PATIENCE = 30.0  # seconds without a byte from the server

Param = bytes | None
Rows = list[list[bytes]]  # in PostgreSQL's text format, where NULL is empty


class Session:
    def __init__(self, location: str) -> None:
        self._location, self.lease = location, server.lease()
        self._db = server.connect(location, self.lease)
        try:
            schema.ensure(self._db, location)
            # A plan that was made while a table was small is kept when it has grown.
            self._db.execute("SET enable_seqscan = off; SET enable_bitmapscan = off")
        except psycopg.Error as error:
            self._db.close()
            raise server.failure(location, error) from None
        self._wire = self._db.pgconn
        self._wire.nonblocking = 0
        self._readable = selectors.DefaultSelector()
        self._readable.register(self._wire.socket, selectors.EVENT_READ)
        self._prepared: dict[str, bytes] = {}
        self._names = 0
        self._mutex = threading.Lock()
        self.lost = False

    def call(self, statement: str, params: Sequence[Param] = ()) -> Rows:
        """One round trip, and one transaction."""
        with self._mutex:
            try:
                self._receive()  # what an interrupted call has left
                name = self._prepared.get(statement) or self._prepare(statement)
                self._wire.send_query_prepared(name, params)
                result = self._result()
            except psycopg.Error as error:
                failure = server.failure(self._location, error)
                if isinstance(failure, Unreachable):
                    self.lost = True
                    self._readable.close()
                    self._db.close()
                raise failure from None
        value, columns = result.get_value, range(result.nfields)
        return [[value(row, n) or b"" for n in columns] for row in range(result.ntuples)]

    def _prepare(self, statement: str) -> bytes:
        self._names += 1
        self._wire.send_prepare(name := b"s%d" % self._names, statement.encode())
        self._result()
        self._prepared[statement] = name
        return name

    def _result(self) -> PGresult:
        results = self._receive()
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                raise error_from_result(result)
        return results[0]

    def _receive(self) -> list[PGresult]:
        wire, results = self._wire, list[PGresult]()
        while True:
            while wire.is_busy():
                if not self._readable.select(PATIENCE) and not self._readable.select(0):
                    raise psycopg.OperationalError(f"no answer within {PATIENCE:g} seconds")
                wire.consume_input()
            if (result := wire.get_result()) is None:
                return results
            results.append(result)


class Line:
    """The current session, and a new one once that is lost."""

    def __init__(self, location: str) -> None:
        self.location = location
        self._session: Session | None = None
        self._mutex = threading.Lock()

    def session(self) -> Session:
        with self._mutex:
            if self._session is None or self._session.lost:
                self._session = Session(self.location)
            return self._session

    def call(self, statement: str, params: Sequence[Param] = ()) -> Rows:
        """For what may be done twice: only its use shows that an idle session has ended."""
        session = self.session()
        with suppress(Unreachable):
            return session.call(statement, params)
        return self.session().call(statement, params)
