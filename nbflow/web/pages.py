"""The pages: the inbox, a request, the runs and a run. None of them has a script."""

import json
from importlib.resources import files
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Query, Request, Response
from starlette.datastructures import FormData

from nbflow.control import commands, inbox, models, reports
from nbflow.core.errors import NbflowError
from nbflow.engine.ledger import Ledger
from nbflow.journal import Journal
from nbflow.web import errors, evidence, fields, trail
from nbflow.web.rendering import page
from nbflow.web.signin import Posted, redirect
from nbflow.web.site import TheJournal, TheRun, TheWait

Offset = Annotated[int, Query(ge=0)]

router = APIRouter(include_in_schema=False)

_ROWS, _ENTRIES = 50, 200
_STYLE = (files("nbflow.web") / "style.css").read_bytes()


@router.get("/style.css")
def style() -> Response:
    return Response(_STYLE, media_type="text/css", headers={"Cache-Control": "max-age=300"})


def _pager(request: Request, offset: int, size: int, more: bool) -> dict[str, str]:
    offsets = {"Previous": max(offset - size, 0)} if offset else {}
    offsets |= {"Next": offset + size} if more else {}
    return {k: "?" + urlencode({**request.query_params, "offset": n}) for k, n in offsets.items()}


@router.get("/")
def show_inbox(
    request: Request,
    journal: TheJournal,
    kind: str = "approval",
    q: str = "",
    workflow: str | None = None,
    priority: str | None = None,
    tag: str | None = None,
    offset: Offset = 0,
) -> Response:
    narrowed = {"workflow": workflow, "priority": priority, "tag": tag}
    wanted = inbox.Filter(kind=kind or None, text=q.strip() or None, **narrowed)
    found = inbox.page(journal, wanted, offset=offset, limit=_ROWS)
    pager = _pager(request, offset, _ROWS, offset + _ROWS < found.total)
    filters = {name: value for name, value in narrowed.items() if value}
    return page(request, "inbox", found=found, kind=kind, q=q, filters=filters, pager=pager)


@router.get("/requests/{wait_id}")
def show_request(request: Request, journal: TheJournal, wait: TheWait) -> Response:
    return _request_page(request, journal, wait)


@router.post("/requests/{wait_id}")
def answer(request: Request, journal: TheJournal, wait: TheWait, posted: Posted) -> Response:
    action, comment = posted.get("action"), str(posted.get("comment", "")).replace("\r\n", "\n")
    if action not in ("approve", "reject"):
        raise HTTPException(422, "Choose Approve or Reject.")
    try:
        commands.answer(
            journal,
            wait.id,
            "approve" if action == "approve" else "reject",
            comment.strip(),
            fields.read(wait.form, posted),
        )
    except NbflowError as error:
        return _request_page(request, journal, commands.look_up(journal, wait.id), posted, error)
    return redirect(request, f"/requests/{wait.id}")


def _request_page(
    request: Request,
    journal: Journal,
    wait: models.Request,
    posted: FormData | None = None,
    error: NbflowError | None = None,
) -> Response:
    ledger = Ledger.open(journal, wait.run)
    state = ledger.run.requests[wait.id]
    newer = ledger.run.waits.get(state.name)
    return page(
        request,
        "request",
        errors.status_of(error) if error else 200,
        wait=wait,
        asked_by=state.requested.by or ledger.run.created.by,
        answers=state.answers,
        newer=newer.id if newer and newer is not state and newer.state == "waiting" else None,
        evidence=evidence.blocks(evidence.of(ledger, wait.id)),
        objection=commands.objection(ledger, wait.id),
        fields=fields.of(wait.form) if wait.kind == "approval" else [],
        posted=posted,
        problem=error and errors.problem_of(error),
    )


@router.get("/requests/{wait_id}/evidence")
def show_evidence(request: Request, journal: TheJournal, wait: TheWait) -> Response:
    blocks = evidence.blocks(evidence.of(Ledger.open(journal, wait.run), wait.id), styled=True)
    response = page(request, "evidence", wait=wait, evidence=blocks)
    response.headers["Content-Security-Policy"] = evidence.SANDBOX
    return response


@router.get("/runs")
def show_runs(
    request: Request, journal: TheJournal, workflow: str | None = None, offset: Offset = 0
) -> Response:
    runs = reports.runs(journal, workflow, offset + _ROWS + 1)[offset:]
    pager = _pager(request, offset, _ROWS, len(runs) > _ROWS)
    return page(request, "runs", runs=runs[:_ROWS], workflow=workflow, pager=pager)


@router.get("/runs/{run_id}")
def show_run(request: Request, journal: TheJournal, ledger: TheRun, offset: Offset = 0) -> Response:
    run = ledger.run
    report = reports.report(ledger, journal.holder(run.id) is not None)
    entries, total = trail.entries(ledger, offset, _ENTRIES)
    return page(
        request,
        "run",
        report=report,
        created=run.created,
        inputs=run.opened.inputs if run.opened else run.created.key_inputs,
        result=json.dumps(report.result, indent=2, ensure_ascii=False),
        entries=entries,
        may_cancel=not commands.objection_to_cancel(ledger),
        pager=_pager(request, offset, _ENTRIES, offset + _ENTRIES < total),
    )


@router.post("/runs/{run_id}/cancel")
def cancel(request: Request, ledger: TheRun, posted: Posted) -> Response:
    commands.cancel_as_visitor(ledger)
    return redirect(request, f"/runs/{ledger.run.id}")
