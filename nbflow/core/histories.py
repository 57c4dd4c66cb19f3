"""How two copies of a run's history stand to each other.

Only deeds have to agree. A pass that merely looked leaves events too, and so does a deadline,
which each copy settles by itself.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from nbflow.core import events as ev
from nbflow.core.errors import Refused
from nbflow.core.fold import fold

Change = Literal["added", "advanced", "unchanged", "ahead"]
History = Sequence[ev.Event]


class Merge(NamedTuple):
    change: Change
    news: History = ()


def merge(run: str, ours: History, theirs: History) -> Merge:
    """What to append to ours. Refuses if each has done something that the other has not."""
    if not ours:
        return Merge("added", theirs)
    if ours[0] != theirs[0]:
        raise Refused(
            f"Run {run} of the archive and the one in this journal were started separately, and "
            "have diverged. Nothing was imported. Import it into another journal with --journal."
        )
    if all(_placeless(a) == _placeless(b) for a, b in zip(ours, theirs, strict=False)):
        if len(ours) < len(theirs):
            return Merge("advanced", theirs[len(ours) :])
        return Merge("unchanged" if len(ours) == len(theirs) else "ahead")
    here, there = _deeds(ours), _deeds(theirs)
    for a, b in zip(here, there, strict=False):
        if ours[a] != theirs[b]:
            raise _diverged(run, a, ours[a], theirs[b])
    _require_same_expiries(run, ours, theirs)
    if len(here) >= len(there):
        return Merge("unchanged" if len(here) == len(there) else "ahead")
    settled = {event.request for event in ours if isinstance(event, ev.Closed) and _expiry(event)}
    rest = theirs[there[len(here) - 1] + 1 :]
    news = [
        e for e in rest if not (isinstance(e, ev.Closed) and _expiry(e) and e.request in settled)
    ]
    # Their deeds were done with their inputs and source, whatever a look here has opened since.
    if (opened := _last_opened(theirs)) and not _last_opened(news):
        last = _last_opened(ours)
        news = news if last and _placeless(last) == _placeless(opened) else [opened, *news]
    return Merge("advanced", news)


def _placeless(event: ev.Event) -> ev.Event:
    if isinstance(event, ev.Opened):
        return replace(event, path=None, folder=None, home=None, files_dir=None)
    return event


def _last_opened(events: History) -> ev.Opened | None:
    return next((event for event in reversed(events) if isinstance(event, ev.Opened)), None)


def _expiry(event: ev.Closed) -> bool:
    bare = ev.Closed(at=event.at, request=event.request, state=event.state)
    return event.state in ("timed_out", "completed") and event == bare


def _deeds(events: History) -> list[int]:
    return [index for index, event in enumerate(events) if _is_deed(event)]


def _is_deed(event: ev.Event) -> bool:
    match event:
        case ev.Opened() | ev.Paused() | ev.Notified() | ev.Denied():
            return False
        case ev.Stopped(reason="missing") | ev.Cleared(effect=None):
            return False
        case ev.Closed():
            return not _expiry(event)
    return True


def _require_same_expiries(run: str, ours: History, theirs: History) -> None:
    """A wait that expired in one copy must not have ended otherwise in the other."""
    here, there = fold(run, ours).requests, fold(run, theirs).requests
    for request in here.keys() & there.keys():
        for one, other in ((here[request], there[request]), (there[request], here[request])):
            expired = one.closed and _expiry(one.closed)
            ended_alike = other.state == "waiting" or other.ended_at == one.ended_at
            if expired and not (ended_alike or one.requested.child):
                raise Refused(
                    f'Run {run} has diverged: "{one.name}" is {here[request].state} here and '
                    f"{there[request].state} in the archive. {_WAY_OUT}"
                )


_WAY_OUT = "Nothing was imported. To look at it, import it into another journal with --journal."


def _diverged(run: str, index: int, ours: ev.Event, theirs: ev.Event) -> Refused:
    here, there = (type(event).__name__.lower() for event in (ours, theirs))
    return Refused(
        f'Run {run} has diverged: its event {index + 1} is "{here}" here, and the archive has '
        f'a different "{there}" in its place. {_WAY_OUT}'
    )
