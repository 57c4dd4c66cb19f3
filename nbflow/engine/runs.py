"""Finds the run that a key means, or creates it."""

import os
from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from nbflow.core import events as ev
from nbflow.core import identity
from nbflow.core.errors import Conflict
from nbflow.core.fold import fold
from nbflow.engine import clock, policy
from nbflow.engine.ledger import Ledger
from nbflow.journal import who
from nbflow.journal.base import Journal
from nbflow.journal.who import user


def join(
    journal: Journal,
    workflow: str,
    version: str,
    key_inputs: dict[str, Any],
    *,
    new: bool = False,
    dry_run: bool = False,
    tenant: str | None = None,
    home: str | None = None,
    computed: Collection[str] | None = None,
) -> Ledger:
    """Rejoins the key's newest run. Given the inputs that were `computed`, it looks for drift."""
    tenant = tenant or who.tenant()
    key = identity.run_key(workflow, version, key_inputs, tenant, dry_run)
    if not new and (newest := journal.runs(key=key, limit=1)):
        return survivor(Ledger.open(journal, newest[0].run))
    policy.require_outside(journal, home, tenant, "start", workflow)
    created = ev.Created(
        at=clock.now(),
        workflow=workflow,
        version=version,
        key=key,
        key_inputs=key_inputs,
        nonce="",
        by=user(),
        tenant=tenant,
        dry_run=dry_run,
    )
    if not (new or dry_run) and computed is not None:
        created = replace(created, drifted_from=_drift(journal, created, computed))
    return create(journal, created, fresh=new)


def root(ledger: Ledger) -> Ledger:
    """The run whose passes drive this one."""
    while ledger.run.created.parent:
        ledger = Ledger.open(ledger.journal, ledger.run.created.parent)
    return ledger


def survivor(ledger: Ledger) -> Ledger:
    """The run that this one gave way to, or else itself."""
    while ledger.run.merged_into:
        ledger = Ledger.open(ledger.journal, ledger.run.merged_into)
    return ledger


def create(
    journal: Journal, created: ev.Created, *, fresh: bool, history: Sequence[ev.Event] = ()
) -> Ledger:
    newest = journal.runs(key=created.key, limit=1) if fresh else []
    run_id = newest[0].run if newest else None
    events = [replace(created, nonce=os.urandom(16).hex()), *history]
    while True:
        run_id = identity.run_id(created.workflow, created.key, run_id)
        try:
            # Nothing is acknowledged yet, unless it is a fork or a new run that someone asked for.
            journal.append(run_id, 0, events, sync=fresh)
        except Conflict:
            other = Ledger.open(journal, run_id)
            if not fresh and other.run.created.key == created.key:
                return other
        else:
            return Ledger(journal, fold(run_id, events))


def _drift(journal: Journal, created: ev.Created, computed: Collection[str]) -> str | None:
    # With no computed input, only a key of another shape can be the same inputs in disguise.
    for row in journal.runs(workflow=created.workflow, unlike=None if computed else created.key):
        # Judged on the row first, so that a long history costs no reading of its runs.
        chosen = (name for name in created.key_inputs if name not in computed)
        same = all(
            row.inputs.get(n, created.key_inputs[n]) == created.key_inputs[n] for n in chosen
        )
        alike = (row.version, row.tenant, row.dry_run) == (created.version, created.tenant, False)
        if same and alike and row.parent is None and row.status != "cancelled":
            last = Ledger.open(journal, row.run).run
            if identity.drifted(last, created.key_inputs, computed):
                return last.drifted_from or last.id
            return None
    return None
