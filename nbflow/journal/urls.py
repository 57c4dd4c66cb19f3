"""A team journal's URL, and the passwords that are kept out of it.

A location never holds a password, so it can be shown, stored and passed as an argument. The
passwords stay here, and reach nbflow's own child processes through their environment.
"""

import json
import os
import re
from contextlib import suppress
from urllib.parse import unquote

from nbflow.core.errors import UsageError

_SCHEMES = ("postgresql://", "postgres://")
_PARTS = re.compile(r"(?:([^:/?@]*)(?::([^/?@]*))?@)?([^?@]*)(?:\?([^@]*))?")
_SECRET = re.compile(r"password|secret|_key$", re.IGNORECASE)
_PLACE = re.compile(r"(?:(?:\[[^]]*\]|[^:,/\[]*)(?::\d*)?(?:,|/[^:]*$|$))++")  # hosts, database
# libpq's options. Any other name may be a misspelt password, or a piece of one.
_OPTION = re.compile(
    r"host(addr)?|port|dbname|user|passfile|service|options|replication|channel_binding"
    r"|(connect|tcp_user)_timeout|client_encoding|(fallback_)?application_name|krbsrvname"
    r"|target_session_attrs|load_balance_hosts|m(in|ax)_protocol_version"
    r"|(ssl(?!p)|gss|keepalives|require|oauth_)\w*"
)
_CONNECTION = re.compile(
    r"\bpostgres(ql)?(\+\w+)?:|(password|\bpwd)\s*=|^\s*(host|hostaddr|dbname|service)\s*="
    r"|^(postgres(ql)?/+)?[^/]*:[^/\\]*@",
    re.IGNORECASE,
)
_INHERITED = "NBFLOW_SECRETS"

_secrets: dict[str, dict[str, str]] = {}  # by location, as connection parameters


def is_url(location: str) -> bool:
    return location.lstrip().startswith(_SCHEMES)


def is_connection(text: str) -> bool:
    """Whether it looks meant for a database, however mistyped, and so may hold a password."""
    return _CONNECTION.search(text) is not None


def location_of(url: str) -> str:
    """The URL without its passwords, which are remembered."""
    location, found = _split(url)
    if found:
        _secrets[location] = found
    return location


def masked(text: str) -> str:
    """For a message that quotes what someone typed."""
    text = re.sub(r"(?i)\b(postgres(?:ql)?(?:\+\w+)?:/*)\S+", r"\1...", text)
    return re.sub(r"(?is)((?:password|\bpwd)\s*=).*", r"\1...", text)


def secrets_of(location: str) -> dict[str, str]:
    with suppress(UsageError):  # a printed command names the same journal, without the password
        if is_url(named := os.environ.get("NBFLOW_JOURNAL", "")) and location not in _secrets:
            location_of(named)
    return _known().get(location, {})


def environment() -> dict[str, str]:
    """For a child process that is given a location."""
    return dict(os.environ) | ({_INHERITED: json.dumps(_known())} if _secrets else {})


def _known() -> dict[str, dict[str, str]]:
    inherited: dict[str, dict[str, str]] = json.loads(os.environ.get(_INHERITED, "{}"))
    return inherited | _secrets


def _is_plain(user: str, place: str, pairs: list[tuple[str, str, str]]) -> bool:
    """Whether no password can have slipped into the parts that are shown."""
    shown = [(unquote(n), value) for n, _, value in pairs if not _SECRET.search(unquote(n))]
    return (
        _PLACE.fullmatch(place) is not None
        and "=" not in user + place
        and all(equals for _, equals, _ in pairs)
        and all(_OPTION.fullmatch(name) and "=" not in value for name, value in shown)
    )


def _split(url: str) -> tuple[str, dict[str, str]]:
    parts = _PARTS.fullmatch(url.strip().partition("://")[2])
    pairs = [pair.partition("=") for pair in ((parts and parts[4]) or "").split("&") if pair]
    if not (parts and url.strip().isprintable() and _is_plain(parts[1] or "", parts[3], pairs)):
        # Nothing is quoted: any piece of it may belong to a password.
        raise UsageError(
            "The journal's URL is malformed. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with %40 for @, %2F for /, %3F for ? and %26 for & inside a part. "
            "Only libpq's options may follow, as ?NAME=VALUE&NAME=VALUE."
        )
    user, password, place, _ = parts.groups()
    found = {"password": unquote(password)} if password else {}
    found |= {unquote(n): unquote(value) for n, _, value in pairs if _SECRET.search(unquote(n))}
    query = "&".join("".join(pair) for pair in pairs if unquote(pair[0]) not in found)
    return _SCHEMES[0] + (f"{user}@" if user else "") + place + (query and f"?{query}"), found
