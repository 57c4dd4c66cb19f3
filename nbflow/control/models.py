"""What the faces draw. Fields marked `_SHOWN` are for people, and stay out of the JSON."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from nbflow.core.state import Status

_SHOWN = Field(exclude=True)


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Advice(Model):
    """A way to go on."""

    label: str
    command: str


class WaitInfo(Model):
    id: str
    name: str
    kind: str
    title: str


class InboxItem(WaitInfo):
    run: str
    workflow: Annotated[str, _SHOWN]
    priority: Annotated[str, _SHOWN]
    classification: Annotated[str, _SHOWN]
    tags: Annotated[list[str], _SHOWN]
    requested_at: Annotated[float, _SHOWN]
    deadline: Annotated[float | None, _SHOWN]


class Request(InboxItem):
    """A wait in any state, with all that its card shows."""

    state: str
    outcome: str  # who decided and when, or how else it ended
    comment: str
    problems: list[str]  # events that were set aside, or why a child has stopped
    description: str
    approvers: list[str]  # anyone, if it is empty
    quorum: int
    not_requester: bool
    approved_by: list[str]
    form: dict[str, Any]  # the JSON schema of the form, or of an event's data
    payload: dict[str, Any]  # the form as it was first approved
    why: str  # what changed since it was last asked
    advice: list[Advice]
    upstream: Annotated[dict[str, float], _SHOWN] = {}  # when each step before it finished
    resumable: Annotated[bool, _SHOWN] = False  # it has ended, and the run can go on from there


class Question(Model):
    """Why a run has stopped at a step, and the choices."""

    step: str | None
    reason: str
    message: str
    detail: str  # a code diff or a traceback
    redo: str  # what the two answers mean here; "" if one does not apply
    keep: str
    target: str | None  # what Run again applies to
    advice: list[Advice]


class RunInfo(Model):
    run: str
    workflow: str
    version: str
    status: Status
    inputs: dict[str, Any]
    parent: str | None
    dry_run: bool
    created_at: datetime
    updated_at: datetime
    age: Annotated[float, _SHOWN]


class Effect(Model):
    name: str
    kind: str
    state: str
    attempts: int
    loops: str  # the iteration of each loop around it
    requested_at: datetime | None
    settled_at: datetime | None


class Attempt(Model):
    name: str
    attempt: int
    state: str
    started_at: datetime
    ended_at: datetime | None
    error_type: str | None
    error_message: str | None
    traceback: str | None


class Delivery(Model):
    id: str
    requests: list[str]  # that took an event; with none it is kept for a later wait


class PassInfo(Model):
    """What came of one of a worker's passes."""

    run: str
    workflow: str
    status: Status
    error: str | None
    ended_at: datetime
    seconds: float


class Report(Model):
    run: str | None = None
    workflow: str | None = None
    status: Status | None = None
    result: Any = None
    digest: str | None = None
    waits: list[WaitInfo] = []
    error: str | None = None
    problems: Annotated[list[str], _SHOWN] = []
    requests: Annotated[list[Request], _SHOWN] = []  # the first few waits, in full
    question: Annotated[Question | None, _SHOWN] = None
    advice: Annotated[list[Advice], _SHOWN] = []
