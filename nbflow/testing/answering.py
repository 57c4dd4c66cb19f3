"""Scripted answers from named people, given within the pass that asks."""

from nbflow.core import names
from nbflow.core.script import Script
from nbflow.core.state import Wait
from nbflow.engine.approvals import Form, follow_script
from nbflow.engine.ledger import Ledger
from nbflow.journal.who import acting_as
from nbflow.testing.script import Plan
from nbflow.testing.world import replaced


def answer(plan: Plan, ledger: Ledger, wait: Wait, form: Form) -> None:
    meant = (wait.name, names.label(wait.name), names.name(wait.name))
    for given in next(filter(None, map(plan.answers.get, meant)), []):
        if wait.state != "waiting":
            return
        person = given.by or ledger.by
        # A decision's time may reach the result, so both runs of a comparison get the same.
        at = plan.answered_at.get((ledger.run.id, wait.name, person), ledger.now())
        with acting_as(person, ledger.run.created.tenant):
            theirs = Ledger.open(ledger.journal, ledger.run.id)
            with replaced(theirs, "now", at.__float__):
                script = Script({wait.name: given.scripted()})
                follow_script(theirs, theirs.run.requests[wait.id], form, script)
        ledger.refresh()
