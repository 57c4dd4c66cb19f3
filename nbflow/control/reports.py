"""Looking at runs. Nothing here unpickles a value or imports the user's code."""

import json
from datetime import UTC, datetime
from typing import Any

import msgspec

from nbflow.control import advice
from nbflow.control.models import InboxItem, Report, Request, RunInfo, WaitInfo
from nbflow.core import actions, identity, rows
from nbflow.core.errors import Refused, ValueUnavailable
from nbflow.core.state import Run, Wait
from nbflow.engine import clock
from nbflow.engine.ledger import Ledger
from nbflow.journal import Journal


def status(journal: Journal, run_id: str) -> Report:
    return report(Ledger.open(journal, run_id), journal.holder(run_id) is not None)


def report(ledger: Ledger, driven: bool = False) -> Report:
    run, journal = ledger.run, ledger.journal
    row = rows.run_row(run, driven)
    asked = advice.question(journal, run, driven)
    return Report(
        run=run.id,
        workflow=row.workflow,
        status=run.status(driven),
        result=json.loads(row.result) if row.result else None,
        digest=row.digest,
        waits=[
            WaitInfo(id=w.id, name=w.name, kind=w.requested.kind, title=w.requested.title)
            for w in run.pending.values()
        ],
        error=asked.message if asked else _refusal(run),
        question=asked,
        advice=advice.for_run(journal, run, row.status, asked),
    )


def _refusal(run: Run) -> str | None:
    if run.cancelled:
        return actions.cancellation(run, run.cancelled)
    for wait in run.gates.values():
        if wait.refused:
            return f'Approval "{wait.name}" {actions.outcome(wait)}.'
    return None


def result(journal: Journal, run_id: str) -> str:
    """The canonical JSON of a completed run."""
    row = rows.run_row(Ledger.open(journal, run_id).run, journal.holder(run_id) is not None)
    if row.result is None:
        raise Refused(
            f'Run {run_id} has no result, because its status is "{row.status}". '
            f"See: nbflow status {run_id}"
        )
    return row.result


def request(journal: Journal, run: Run, wait: Wait) -> Request:
    return Request(
        id=wait.id,
        name=wait.name,
        kind=wait.requested.kind,
        title=wait.requested.title,
        run=run.id,
        requested_at=wait.requested.at,
        deadline=wait.requested.deadline,
        state=wait.state,
        outcome="" if wait.state == "waiting" else actions.outcome(wait),
        comment=wait.answer.comment if wait.answer else "",
        why=wait.requested.why,
        advice=advice.for_wait(journal, run, wait),
    )


def evidence(journal: Journal, request_id: str) -> str:
    """What an approval cell showed, as far as it is text."""
    from nbflow.cells.display.shown import outputs_of

    ledger = Ledger.open(journal, identity.run_of(request_id))
    try:
        outputs = outputs_of(ledger.run.requests[request_id].requested.record, ledger.blobs)
    except ValueUnavailable as error:
        return f"The evidence cannot be shown: {error}"
    return "".join(o.text or f"{o.data.get('text/plain', '')}\n" for o in outputs)


def inbox(journal: Journal) -> list[InboxItem]:
    now = clock.now()
    return [
        InboxItem.model_validate(row, from_attributes=True)
        for row in journal.pending()
        if row.deadline is None or row.deadline > now
    ]


def runs(journal: Journal, workflow: str | None = None, limit: int | None = None) -> list[RunInfo]:
    return [info(_current(journal, row)) for row in journal.runs(workflow=workflow, limit=limit)]


def _current(journal: Journal, row: rows.RunRow) -> rows.RunRow:
    """A stored row knows neither the lock nor the time."""
    overdue = row.deadline is not None and row.deadline <= clock.now()
    driven = row.status in ("running", "idle") and journal.holder(row.run) is not None
    if overdue or driven or row.status == "running":
        return rows.run_row(Ledger.open(journal, row.run).run, driven)
    return row


def info(row: rows.RunRow) -> RunInfo:
    times = {"created_at": _iso(row.created_at), "updated_at": _iso(row.updated_at)}
    age = clock.now() - row.created_at
    return RunInfo.model_validate(msgspec.structs.asdict(row) | times | {"age": age})


def log(journal: Journal, run_id: str) -> list[dict[str, Any]]:
    """The run's events, without the records of its values."""
    Ledger.open(journal, run_id)
    entries = []
    for seq, event in enumerate(journal.read(run_id), 1):
        data = json.loads(msgspec.json.encode(event))
        data.pop("record", None)
        entries.append({"seq": seq} | data | {"at": _iso(event.at)})
    return entries


def sql(journal: Journal, query: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    now = clock.now()
    for run_id in {w.run for w in journal.pending() if w.deadline and w.deadline <= now}:
        Ledger.open(journal, run_id)  # which settles what is overdue
    return journal.sql(query)


def _iso(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
