"""What approval cells and approvals in flow code share: their form, and their scripted answers."""

import json
from dataclasses import replace
from typing import Any

from nbflow.core import answers, names
from nbflow.core import events as ev
from nbflow.core.decision import Decision, decision_of
from nbflow.core.errors import BadScript, InvalidAnswer, Refused, UsageError
from nbflow.core.script import Script
from nbflow.core.state import Run, Wait
from nbflow.engine import policy
from nbflow.engine.ledger import Ledger


class Form:
    """A pydantic model, or None for an approval without a form."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self.schema: dict[str, Any] = {}
        if model is None:
            return
        if not (isinstance(model, type) and hasattr(model, "model_json_schema")):
            raise UsageError(f"A form is a pydantic model's class, not {model!r}.")
        self.schema = model.model_json_schema()
        if '"writeOnly": true' in json.dumps(self.schema):
            raise UsageError(f"{model.__name__} has a secret field, but answers are journaled.")

    def parse(self, payload: dict[str, Any]) -> Any:
        """Also runs the model's own validators, which a face that has only the schema cannot."""
        if self._model is None:
            return None
        from pydantic import ValidationError

        try:
            return self._model.model_validate_json(json.dumps(payload))
        except ValidationError as error:
            found = {".".join(map(str, e["loc"][:1])): e["msg"] for e in error.errors()}
            raise InvalidAnswer(found) from None

    def problem(self, wait: Wait) -> str:
        """Why an approval that is on record cannot stand, if it cannot."""
        try:
            self.decision(wait)
        except InvalidAnswer as error:
            return f"the last answer was not valid ({error.summary})"
        return ""

    def decision(self, wait: Wait) -> Decision | None:
        decision = decision_of(wait)
        if decision is None or wait.answer is None or not decision.approved:
            return decision
        try:
            return replace(decision, payload=self.parse(wait.answer.payload))
        except InvalidAnswer:
            if wait.answer.by != answers.DRY_RUN:
                raise
        from nbflow.values.missing import SKIPPED, Missing

        return replace(decision, payload=Missing("payload", wait.name, SKIPPED))


def asker(ledger: Ledger) -> str:
    """Whoever is at the keyboard. A headless pass asks on behalf of the run's principal."""
    return "" if ledger.run.opened and ledger.run.opened.headless else ledger.by


def resource(run: Run, effect: str) -> str:
    """What the policy calls an approval or a step."""
    return f"{run.created.workflow}/{names.name(effect)}"


def objection(ledger: Ledger, wait: Wait, person: str) -> str | None:
    """Why an answer by this person would be denied. Asking journals nothing."""
    ruling = policy.rule(ledger, person, "answer", resource(ledger.run, wait.name))
    return answers.objection(ledger.run, wait, person) or ruling.reason or None


def require_may_answer(ledger: Ledger, wait: Wait, person: str) -> None:
    if why := objection(ledger, wait, person):
        policy.deny(ledger, person, "answer", resource(ledger.run, wait.name), why)


def follow_script(ledger: Ledger, wait: Wait, form: Form, script: Script) -> None:
    def plan(run: Run, now: float) -> list[ev.Answered]:
        events = answers.scripted(run, wait, given, ledger.by, now) if given else []
        for approval in (event for event in events if event.action == "approve"):
            form.parse(approval.payload)
        return events

    if wait.state == "waiting" and (given := script.answer_to(wait.name)):
        try:
            require_may_answer(ledger, wait, ledger.by)
            ledger.commit(plan)
        except (UsageError, Refused) as refusal:
            raise BadScript(f'Scripted answer to "{names.label(wait.name)}": {refusal}') from None
    if wait.state == "waiting" and ledger.run.created.dry_run:
        ledger.commit(lambda run, now: answers.waved_through(run, wait, now))
