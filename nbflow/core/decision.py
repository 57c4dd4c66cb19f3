"""What an approval gives to the code that waited for it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from nbflow.core import actions
from nbflow.core.errors import Rejected, Suspended, WaitCancelled
from nbflow.core.events import Action
from nbflow.core.state import Run, Wait


@dataclass(frozen=True)
class Decision:
    action: Action
    by: str
    at: datetime
    comment: str = ""
    payload: Any = None  # the validated form
    approvers: tuple[str, ...] = ()  # under a quorum, `by` is the last of them

    @property
    def approved(self) -> bool:
        return self.action == "approve"


def decision_of(wait: Wait) -> Decision | None:
    if answer := wait.answer:
        at = datetime.fromtimestamp(answer.at, UTC)
        return Decision(
            answer.action, answer.by, at, answer.comment, approvers=tuple(wait.approvers)
        )
    return None


def require_passed(run: Run, wait: Wait) -> None:
    """Raises what the code at this wait gets, unless it may go on."""
    subject = f'{wait.requested.kind.capitalize()} "{wait.name}" of run {run.id}'
    if wait.state in ("waiting", "void"):
        raise Suspended(f"{subject} is waiting, as request {wait.id}.")
    if wait.state == "rejected":
        raise Rejected(f"{subject} {actions.outcome(wait)}.", decision_of(wait))
    if wait.refused:
        message = f"{subject} {actions.outcome(wait)}."
        raise WaitCancelled(message, request=wait.id, step=wait.name, reason=wait.state)
