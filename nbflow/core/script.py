"""Answers and events that were decided before the run got to them."""

from collections.abc import Mapping
from typing import Any

import msgspec

from nbflow.core import names
from nbflow.core.errors import UsageError
from nbflow.core.events import Action


class Answer(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    action: Action
    comment: str = ""
    form: dict[str, Any] = {}


class Message(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    correlate: str | int | None = None  # None fits any wait of that name
    data: Any = None


class Script(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    approvals: dict[str, Answer] = {}
    events: list[Message] = []

    def __bool__(self) -> bool:
        return bool(self.approvals or self.events)

    def __or__(self, other: "Script") -> "Script":
        return Script(self.approvals | other.approvals, self.events + other.events)

    def answer_to(self, effect: str) -> Answer | None:
        meant = (effect, names.label(effect), names.name(effect))
        return next(filter(None, map(self.approvals.get, meant)), None)

    def events_for(self, name: str, correlate: str | None) -> dict[str, Any]:
        """Their data by id. The id is the event's place in the script, the same on every pass."""
        return {
            f"scripted-{number}": event.data
            for number, event in enumerate(self.events, 1)
            if event.name == name and (event.correlate is None or str(event.correlate) == correlate)
        }


def script_of(data: Mapping[str, Any], where: str = "The answers") -> Script:
    """From `{"approvals": {...}, "events": [...]}`, where the approvals may also stand alone."""
    rest = dict(data)
    events = rest.pop("events", None) or []
    approvals = (rest["approvals"] or {}) if rest.keys() == {"approvals"} else rest
    try:
        answers = {name: _spelled_out(answer) for name, answer in dict(approvals).items()}
        return msgspec.convert({"approvals": answers, "events": events}, Script)
    except (TypeError, ValueError, msgspec.ValidationError) as error:
        raise UsageError(
            f"{where} cannot be used: {error}. An answer is approve, reject, or a table of action, "
            "comment and form. An event is a table of name, correlate and data."
        ) from None


def _spelled_out(answer: Any) -> Any:
    answer = {"action": answer} if isinstance(answer, str) else answer
    if isinstance(answer, dict) and isinstance(action := answer.get("action"), str):
        return answer | {"action": action.strip().lower()}
    return answer
