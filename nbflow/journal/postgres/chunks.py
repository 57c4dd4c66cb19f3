"""Values in the database, in chunks. Their own connections keep them out of the commits' way."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import psycopg

from nbflow.core.errors import JournalError
from nbflow.journal.postgres import server
from nbflow.journal.postgres.server import Connection
from nbflow.journal.postgres.session import Line
from nbflow.journal.store import StoreError

# A chunk fills one page. The server would cut a larger one into four times as many rows.
CHUNK = 8064
_AT_ONCE = 32 * CHUNK
_IDLE = 10.0  # seconds for which the server keeps a spare connection

_SIZE = "SELECT size FROM nbflow_internal.blobs WHERE key = $1"
_RENEW = "UPDATE nbflow_internal.blobs SET written_at = now() WHERE key = $1 RETURNING 1"
_SCAN = "SELECT key, size, extract(epoch FROM written_at) FROM nbflow_internal.blobs"
# The blob's row comes first everywhere, so that writers and removers of one key take turns.
_CLAIM = """
INSERT INTO nbflow_internal.blobs VALUES (%s, %s, now())
ON CONFLICT (key) DO UPDATE SET size = excluded.size, written_at = now()
"""
_REMOVE = """
DELETE FROM nbflow_internal.blobs WHERE key = %s AND extract(epoch FROM written_at)::float8 <= %s
"""
_CLEAR = "DELETE FROM nbflow_internal.chunks WHERE key = %s"
_READ = """
SELECT number, data FROM nbflow_internal.chunks WHERE key = %s AND number BETWEEN %s AND %s
"""
# COPY's binary format: a header, each row as its count of fields and their lengths, a trailer.
_HEADER, _TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_NUMBER_AND_LENGTH = struct.Struct("!iii").pack


class ChunkStore:
    def __init__(self, line: Line) -> None:
        self._line, self.location = line, line.location
        self._spare: list[Connection] = []

    def write(self, key: str, size: int, pieces: Iterable[bytes | memoryview]) -> None:
        with self._connection() as db, db.transaction():
            db.execute(_CLAIM, [key, size])
            db.execute(_CLEAR, [key])
            with db.cursor().copy("COPY nbflow_internal.chunks FROM STDIN (FORMAT binary)") as copy:
                for data in _rows(key.encode(), pieces):
                    copy.write(data)

    def renew(self, key: str) -> bool:
        return bool(self._call(_RENEW, key))

    def size(self, key: str) -> int | None:
        return next((int(size) for [size] in self._call(_SIZE, key)), None)

    def read(self, key: str, start: int, target: memoryview) -> None:
        end = start + len(target)
        with self._connection() as db:
            found = db.execute(_READ, [key, start // CHUNK, (end - 1) // CHUNK], binary=True)
            for number, data in found.fetchall():
                at = number * CHUNK - start
                part = data[max(-at, 0) : len(target) - at]
                target[max(at, 0) : max(at, 0) + len(part)] = part

    def scan(self) -> Iterator[tuple[str, int, float]]:
        return ((key.decode(), int(size), float(at)) for key, size, at in self._call(_SCAN))

    def remove(self, key: str, written: float) -> bool:
        with self._connection() as db, db.transaction():
            if removed := bool(db.execute(_REMOVE, [key, written]).rowcount):
                db.execute(_CLEAR, [key])
        return removed

    def _call(self, statement: str, *params: str) -> list[list[bytes]]:
        try:
            return self._line.call(statement, [param.encode() for param in params])
        except JournalError as error:
            raise StoreError(str(error)) from None

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        db = None
        try:
            yield (db := self._live())
            self._spare.append(db)
        except BaseException as error:
            if db:
                db.close()
            if isinstance(error, psycopg.Error):
                error = server.failure(self.location, error)
            raise (StoreError(str(error)) if isinstance(error, JournalError) else error) from None

    def _live(self) -> Connection:
        with suppress(IndexError):
            while db := self._spare.pop():
                with suppress(psycopg.Error):
                    return db.execute("").connection
                db.close()
        db = server.connect(self.location, _IDLE)
        db.execute("SET enable_seqscan = off")  # statistics lag behind a large write
        return db


def _rows(key: bytes, pieces: Iterable[bytes | memoryview]) -> Iterator[bytes]:
    start = struct.pack("!hi", 3, len(key)) + key
    parts: list[bytes | memoryview] = [_HEADER]
    for number, chunk in enumerate(_chunks(pieces)):
        parts += (start, _NUMBER_AND_LENGTH(4, number, len(chunk)), chunk)
        if not number * CHUNK % _AT_ONCE:
            yield b"".join(parts)
            parts = []
    yield b"".join([*parts, _TRAILER])


def _chunks(pieces: Iterable[bytes | memoryview]) -> Iterator[bytes | memoryview]:
    rest = b""
    for piece in (memoryview(each) for each in pieces):
        lacking = -len(rest) % CHUNK
        rest, piece = rest + piece[:lacking], piece[lacking:]
        if len(rest) == CHUNK:
            yield rest
            rest = b""
        whole = len(piece) - len(piece) % CHUNK
        yield from (piece[at : at + CHUNK] for at in range(0, whole, CHUNK))
        rest += piece[whole:]
    if rest:
        yield rest
