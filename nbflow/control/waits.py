"""Acting on one timer or event by its request's id, so that a stale card changes nothing."""

from typing import Any

from nbflow.control import commands, reports
from nbflow.control.models import Request
from nbflow.core import actions, forms, identity, names
from nbflow.core.errors import Refused
from nbflow.core.state import Wait
from nbflow.engine.ledger import Ledger
from nbflow.journal import Journal
from nbflow.values.shown import Output


def _find(journal: Journal, request: str) -> tuple[Ledger, Wait]:
    ledger = Ledger.open(journal, identity.run_of(request))
    return ledger, ledger.run.requests[request]


def _open(journal: Journal, request: str) -> tuple[Ledger, Wait]:
    ledger, wait = _find(journal, request)
    actions.require_live(ledger.run)
    if wait.state != "waiting":
        raise Refused(f"Request {wait.id} {actions.outcome(wait)}. Nothing was changed.")
    return ledger, wait


def with_evidence(journal: Journal, request: str) -> tuple[Request, list[Output]]:
    ledger, wait = _find(journal, request)
    return reports.request(journal, ledger.run, wait), reports.outputs(ledger, wait)


def cancel(journal: Journal, request: str) -> Request:
    ledger, wait = _open(journal, request)
    commands.cancel(journal, ledger.run.id, wait.name)
    return reports.request(journal, ledger.refresh(), wait)


def send(journal: Journal, request: str, data: Any) -> Request:
    """Like any event, it goes to the oldest wait for it, which may be another one."""
    ledger, wait = _open(journal, request)
    asked = wait.requested
    if asked.schema.get("properties"):
        forms.checked(asked.schema, data)  # for its messages by field
    name, tenant = names.name(wait.name), ledger.run.created.tenant
    commands.send(journal, name, asked.correlate, data, None, tenant)
    return reports.request(journal, ledger.refresh(), wait)
