"""Connecting to the server, and the wording of its failures."""

import atexit
import os
import weakref
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from nbflow.core.errors import JournalError, Unreachable, UsageError
from nbflow.journal import disk, urls
from nbflow.journal.who import process

Connection = psycopg.Connection[tuple[Any, ...]]

OLDEST = 14  # the first with idle_session_timeout

_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}
# The keepalives free the locks of a machine that has vanished.
_SETTINGS = """
SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4;
SET lock_timeout = '20s'; SET jit = off; SET timezone = 'UTC'; SET search_path = nbflow;
SET default_transaction_isolation = 'read committed'; SET standard_conforming_strings = on;
SET idle_session_timeout = {idle}; SET idle_in_transaction_session_timeout = {lease};
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off'
"""

_open: weakref.WeakSet[Connection] = weakref.WeakSet()


def lease() -> float:
    """Seconds of silence after which the server ends a session, and so frees its locks."""
    with suppress(ValueError):
        if 1 <= (seconds := float(os.environ.get("NBFLOW_LEASE") or 300)) <= 1e6:
            return seconds
    raise UsageError("NBFLOW_LEASE must be a number of seconds, from 1 to 1000000.")


def connect(location: str, idle: float) -> Connection:
    """The server closes it after `idle` seconds without a statement."""
    settings = _SETTINGS.format(idle=int(idle * 1000), lease=int(lease() * 1000))
    fixed = {"application_name": process(), "client_encoding": "UTF8"}
    try:
        given: dict[str, Any] = _DEFAULTS | conninfo_to_dict(location) | fixed
        given |= urls.secrets_of(location)
        db = psycopg.connect(autocommit=True, **given)
    except psycopg.ProgrammingError as error:
        raise UsageError(f"{location} is no valid URL: {_cause(error)}. Correct it.") from None
    except (psycopg.Error, UnicodeError) as error:
        raise failure(location, error) from None
    _open.add(db)
    try:
        if db.info.server_version < OLDEST * 10_000:
            raise JournalError(f"{location} needs PostgreSQL {OLDEST} or later. Upgrade it.")
        db.execute(settings.encode())
    except BaseException as error:
        db.close()
        raise (failure(location, error) if isinstance(error, psycopg.Error) else error) from None
    return db


def failure(location: str, error: Exception) -> JournalError:
    state = getattr(error, "sqlstate", None)
    if state is None or state.startswith(("08", "57P", "25P03")):
        return Unreachable(
            f"Cannot reach the journal {location}: {_cause(error)}. Check the URL and its "
            "password, and that the server is up, then try again."
        )
    advice = {"42501": "Have the role granted that right", "53100": "Free disk space on the server"}
    return JournalError(
        f"The journal {location} refused a statement: {_cause(error)}. "
        f"{advice.get(state, 'See the server log')}, then try again."
    )


def _cause(error: Exception) -> str:
    return " ".join(str(error).partition("\n")[0].split()).rstrip(".")


def _disown() -> None:
    """A forked child must neither end its parent's sessions nor keep them, and their locks."""
    for db in list(_open):
        with suppress(psycopg.Error), open(os.devnull, "wb") as nothing:
            os.dup2(nothing.fileno(), db.fileno())
        db.close()


@atexit.register
def _close_all() -> None:
    for db in list(_open):
        db.close()


disk.on_fork(after_in_child=_disown)
