"""What an archive says, apart from its value files."""

import json

from msgspec import Struct

from nbflow.core import events as ev
from nbflow.core.state import Run


class Letter(Struct, frozen=True):
    """A sent event. Mailboxes are shared between runs, so they travel message by message."""

    topic: str
    sent: ev.Sent
    request: str | None = None  # the one that has taken it


class Contents(Struct, frozen=True):
    run: str
    histories: dict[str, list[ev.Event]]
    letters: list[Letter]


def relatives(run: Run) -> set[str]:
    """The other runs that a pass over this one may open."""
    named = [run.created.parent, run.drifted_from, run.merged_into]
    named += [wait.requested.child for wait in run.requests.values()]
    for task in run.tasks.values():  # a fork has its original's children before it waits for them
        if task.state == "completed" and task.last.settled and task.last.started.kind == "launch":
            named.append(json.loads(bytes(task.last.settled.record)))
    return set(filter(None, named))


def needed(run: Run) -> set[str]:
    """The keys of its value files and of its stored notebook."""
    return set(filter(None, [*run.blobs(), run.opened.source if run.opened else None]))
