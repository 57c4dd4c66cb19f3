"""The tables, their format version, and their creation by whichever process comes first."""

from nbflow.core.errors import JournalError
from nbflow.journal.postgres.server import Connection

FORMAT = 1

# Advisory locks with two keys, which cannot collide with a run's single one.
_CREATING = "SELECT pg_advisory_xact_lock(1851942508, 1)"
DERIVING = "SELECT pg_advisory_xact_lock(1851942508, 2)"

_TABLES = r"""
CREATE SCHEMA IF NOT EXISTS nbflow;
CREATE SCHEMA IF NOT EXISTS nbflow_internal;
CREATE TABLE nbflow_internal.format (version integer NOT NULL, relations text, values_at text);
CREATE TABLE nbflow_internal.log (
    run text COLLATE "C", seq bigint, data text NOT NULL, PRIMARY KEY (run, seq)
);
-- Where each run ends, and what listings showed of it after `folded` events.
CREATE TABLE nbflow_internal.heads (
    run text COLLATE "C" PRIMARY KEY,
    seq bigint NOT NULL,
    workflow text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    shape text COLLATE "C" NOT NULL,
    created_at float8 NOT NULL,
    number bigint GENERATED ALWAYS AS IDENTITY,
    folded bigint NOT NULL DEFAULT 0,
    folded_as text,
    run_rows text,
    open_waits text,
    may_wait boolean GENERATED ALWAYS AS (seq > folded OR open_waits <> '[]') STORED
) WITH (fillfactor = 70);
CREATE INDEX ON nbflow_internal.heads (key);
CREATE INDEX ON nbflow_internal.heads (workflow, shape);
CREATE INDEX ON nbflow_internal.heads (number) WHERE may_wait;
-- How many of each run's events the relations reflect.
CREATE TABLE nbflow_internal.derived (run text COLLATE "C" PRIMARY KEY, seq bigint NOT NULL);
CREATE TABLE nbflow_internal.blobs (
    key text COLLATE "C" PRIMARY KEY, size bigint NOT NULL, written_at timestamptz NOT NULL
);
CREATE TABLE nbflow_internal.chunks (
    key text COLLATE "C", number integer, data bytea NOT NULL, PRIMARY KEY (key, number)
);
ALTER TABLE nbflow_internal.chunks ALTER data SET STORAGE PLAIN;
-- PostgreSQL's JSON operators refuse a document with a NUL, so it is spelled out.
CREATE FUNCTION nbflow_internal.readable(text) RETURNS json IMMUTABLE LANGUAGE sql
RETURN replace(replace(replace($1, '\\', chr(1)), '\u0000', '\\x00'), chr(1), '\\')::json;
CREATE VIEW nbflow.events AS
SELECT run, seq, to_timestamp((data ->> 'at')::float8) AS happened_at, data ->> 'type' AS type, data
FROM (SELECT run, seq, nbflow_internal.readable(data) AS data FROM nbflow_internal.log) AS log;
"""
# Not to_regclass, whose cache may predate the wait for the lock.
_EXISTS = "SELECT 1 FROM pg_tables WHERE (schemaname, tablename) = ('nbflow_internal', 'format')"


def ensure(db: Connection, location: str) -> None:
    """Creates the tables if they are missing, and refuses those of a newer nbflow."""
    if not db.execute(_EXISTS).fetchall():
        _create(db, location)
    [(found,)] = db.execute("SELECT version FROM nbflow_internal.format").fetchall()
    if found > FORMAT:
        db.close()
        raise JournalError(
            f"The journal {location} has format {found}, which is newer than this nbflow's "
            f"({FORMAT}). It was left untouched. Upgrade nbflow to use it."
        )


def _create(db: Connection, location: str) -> None:
    if (encoding := db.info.parameter_status("server_encoding")) != "UTF8":
        db.close()
        raise JournalError(
            f"{location} has the encoding {encoding}, which cannot hold every text. "
            "Make the database with: createdb --encoding UTF8 --template template0 NAME"
        )
    with db.transaction():
        db.execute(_CREATING)
        if not db.execute(_EXISTS).fetchall():
            db.execute(_TABLES)
            db.execute("INSERT INTO nbflow_internal.format VALUES (%s)", [FORMAT])


def storable(text: str) -> str:
    """With NULs and lone surrogates spelled out, which a text column cannot hold."""
    return text.replace("\0", r"\x00").encode(errors="backslashreplace").decode()
