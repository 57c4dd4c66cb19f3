"""What must hold before an archive's events may enter a journal, which trusts its events."""

import re
from collections.abc import Collection, Iterator
from graphlib import CycleError, TopologicalSorter

import msgspec

from nbflow.control.archives.container import Flaw
from nbflow.control.archives.contents import Contents, needed, relatives
from nbflow.core import events as ev
from nbflow.core import identity, rows
from nbflow.core.errors import UsageError
from nbflow.core.fold import fold
from nbflow.core.state import Run
from nbflow.engine.files import folders
from nbflow.values.blobs import is_key

_RUN = re.compile(r"\w[\w-]{0,79}")
_TOPIC = re.compile(r"event\.[0-9a-f]{24}")
_LAST_TIME = 253_402_000_000  # late in the year 9999, where Python's dates end


def runs_of(contents: Contents, keys: Collection[str]) -> dict[str, Run]:
    """The archive's runs, each before its parent."""
    try:
        runs = {name: _run(name, events) for name, events in contents.histories.items()}
        lacking = {contents.run}.union(*map(relatives, runs.values())) - runs.keys()
        for letter in contents.letters:
            _require(_TOPIC.fullmatch(letter.topic), "mailbox", letter.topic)
            _check(letter.sent)
            if letter.request:
                _require(identity.run_of(letter.request) in runs, "request", letter.request)
    except (AssertionError, LookupError, TypeError, ValueError, RecursionError):
        raise Flaw("its events are not a possible history") from None
    if lacking:
        raise Flaw(f"it lacks run {min(map(repr, lacking))[:80]}")
    if set[str]().union(*map(needed, runs.values())) != set(keys):
        raise Flaw("its value files are not those that its events name")
    if len({run.created.tenant for run in runs.values()}) > 1:
        raise Flaw("its runs belong to several tenants")
    above = {name: filter(None, [r.created.parent, r.merged_into]) for name, r in runs.items()}
    try:
        return {name: runs[name] for name in [*TopologicalSorter(above).static_order()][::-1]}
    except CycleError:
        raise Flaw("a run in it descends from itself") from None


def _run(name: str, events: list[ev.Event]) -> Run:
    _require(_RUN.fullmatch(name), "run id", name)
    for event in events:
        _check(event)
    run = fold(name, events)
    _require(_RUN.fullmatch(run.created.workflow), "workflow name", run.created.workflow)
    for request, wait in run.requests.items():
        _require(identity.run_of(request) == name, "request", request)
        topic = wait.requested.topic
        _require(not topic or _TOPIC.fullmatch(topic), "mailbox", topic)
    # A run whose rows cannot be derived would stop every move into the database.
    for relation in rows.rows(run).values():
        list(relation)
    return run


def _check(event: ev.Event) -> None:
    for time in (event.at, getattr(event, "deadline", None) or 0):
        _require(0 <= time <= _LAST_TIME, "time", time)
    match event:
        case ev.Completed(result=text) | ev.Closed(data=text) | ev.Sent(data=text):
            msgspec.json.decode(text, type=msgspec.Raw)
        case ev.Settled(files=ev.Files() as files) | ev.Requested(files=ev.Files() as files):
            _require(all(map(_is_name, files.saw.keys() - {""})), "file names", list(files.saw))
    for versions in _written(event):
        for name, key in versions.items():
            _require(_is_name(name), "file name", name)
            _require(key is None or is_key(key), "value file", key)


def _written(event: ev.Event) -> Iterator[ev.Versions]:
    match event:
        case ev.Settled(files=ev.Files() as files) | ev.Requested(files=ev.Files() as files):
            yield from (files.wrote, files.found, files.origin)
        case ev.Promoting():
            yield from (event.files, event.found, event.origin)
        case ev.Promoted():
            yield event.files


def _is_name(name: str) -> bool:
    try:
        return name != "" and folders.checked(name) == name and not folders.is_reserved(name)
    except UsageError:
        return False


def _require(holds: object, what: str, value: object) -> None:
    if not holds:
        raise Flaw(f"it has the {what} {ascii(value)[:80]}, which is not allowed")
