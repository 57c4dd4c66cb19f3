"""What a test decides beforehand, and what it learns of its steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from nbflow.core import script
from nbflow.core.errors import UsageError
from nbflow.core.events import Action


@dataclass(frozen=True)
class Answer:
    action: Action = "approve"
    by: str | None = None  # by default, whoever runs the test
    comment: str = ""
    form: Any = None  # a dict of the form's fields, or an instance of its model

    def __post_init__(self) -> None:
        if self.action not in ("approve", "reject"):
            raise UsageError(f'An answer is "approve" or "reject", not {self.action!r}.')

    def scripted(self) -> script.Answer:
        return script.Answer(self.action, self.comment, as_json(self.form or {}))


@dataclass(frozen=True)
class Event:
    name: str
    data: Any = None
    correlate: object = None  # None fits any wait of that name

    def scripted(self) -> script.Message:
        correlate = None if self.correlate is None else str(self.correlate)
        return script.Message(self.name, correlate, as_json(self.data))


@dataclass(frozen=True)
class Call:
    """One attempt at a step. A replay is none."""

    step: str
    inputs: dict[str, Any]  # a function's arguments, or the variables that a cell reads
    mocked: bool


Answers = Mapping[str, Action | Answer | Sequence[Answer]]


@dataclass(frozen=True)
class Plan:
    """All that a pass needs from the test, in whichever process it runs."""

    answers: dict[str, list[Answer]]
    mocks: dict[str, Any]
    cells: frozenset[str] = frozenset()  # the notebook's step cells
    declared: frozenset[str] = frozenset()  # what its code defines or imports, so perhaps steps
    restarts: bool = False
    answered_at: dict[tuple[str, str, str], float] = field(default_factory=dict)


def spelled_out(answers: Answers) -> dict[str, list[Answer]]:
    def each(given: Any) -> list[Answer]:
        if isinstance(given, str):
            return [Answer(cast(Action, given))]  # which checks it
        found = list(given) if isinstance(given, Sequence) else [given]
        if not all(isinstance(answer, Answer) for answer in found):
            raise UsageError(f'Answer with "approve", "reject" or Answer(...), not {given!r}.')
        return found

    return {name: each(given) for name, given in answers.items()}


def as_json(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    try:
        return to_jsonable_python(value)
    except ValueError as error:
        raise UsageError(f"Inputs, forms and events must be JSON: {error}.") from None
