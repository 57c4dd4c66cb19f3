"""`nbflow export`."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from nbflow.control.archives import container, projects
from nbflow.control.archives.contents import Contents, Letter, needed, relatives
from nbflow.control.archives.locks import undriven
from nbflow.control.models import Model
from nbflow.core import identity
from nbflow.core.errors import UsageError, ValueUnavailable
from nbflow.core.events import Event
from nbflow.core.fold import fold
from nbflow.core.state import Run
from nbflow.engine.ledger import Ledger, blobs_of
from nbflow.engine.runs import root
from nbflow.journal import Journal


class Exported(Model):
    run: str
    archive: str
    runs: list[str]
    files: int
    bytes: int


def export(journal: Journal, run_id: str, out: Path | None = None) -> Exported:
    """A child is exported with its whole family, since only its root can go on with it."""
    top = root(Ledger.open(journal, run_id)).run
    if not top.created.workflow:
        raise UsageError(f'"{run_id}" is not a run. "nbflow runs" lists the runs.')
    path = out or Path(f"{run_id}.nbflow")
    if (path.exists() and not path.is_file()) or path.suffix in (".ipynb", ".py", ".duckdb"):
        raise UsageError(f"An archive must not replace {path}. Name a file such as run.nbflow.")
    with ExitStack() as held:  # value files never change, so they are copied without it
        histories, runs = _family(journal, top.id, held)
        letters = list(_letters(journal, runs, runs[top.id]))
    project = projects.origin(runs[top.id])
    portable = {r: [projects.leaving(e, project) for e in each] for r, each in histories.items()}
    keys = set[str]().union(*map(needed, runs.values()))
    try:
        container.write(path, Contents(top.id, portable, letters), blobs_of(journal), keys)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another --out.") from None
    except ValueUnavailable as error:
        raise ValueUnavailable(
            f"Run {top.id} was not exported: {error}. See: nbflow verify"
        ) from None
    size = path.stat().st_size
    return Exported(run=top.id, archive=str(path), runs=list(runs), files=len(keys), bytes=size)


def _family(
    journal: Journal, top: str, held: ExitStack
) -> tuple[dict[str, list[Event]], dict[str, Run]]:
    held.enter_context(undriven(journal, top))
    children: dict[str | None, set[str]] = {}
    for row in journal.runs():
        children.setdefault(row.parent, set()).add(row.run)
    histories: dict[str, list[Event]] = {}
    runs: dict[str, Run] = {}
    todo, met = [top], {top}
    for name in todo:
        if Ledger.open(journal, name).run.created.parent is None:
            held.enter_context(undriven(journal, name))
        histories[name] = journal.read(name)
        runs[name] = fold(name, histories[name])
        todo += (new := sorted((relatives(runs[name]) | children.get(name, set())) - met))
        met.update(new)
    return histories, runs


def _letters(journal: Journal, runs: dict[str, Run], top: Run) -> Iterator[Letter]:
    """What its waits took or may take, and what came early for a wait that has yet to begin."""
    topics = {w.requested.topic for run in runs.values() for w in run.requests.values()} - {""}
    others: set[str] = set()
    if not (top.completed or top.cancelled):
        _, found = journal.sql("SELECT DISTINCT run FROM events WHERE type = 'sent'")
        others = {topic for (topic,) in found}
    for topic in sorted(topics | others):
        if not (events := journal.read(topic)):
            continue
        box = fold(topic, events)
        for message, sent in box.messages.items():
            request = box.claims.get(message)
            early = box.created.tenant == top.created.tenant and sent.at >= top.created.at
            if identity.run_of(request) in runs if request else topic in topics or early:
                yield Letter(topic, sent, request)
