"""What nbflow raises. Every message names the cause and the next thing to do."""

from typing import Any


class NbflowError(Exception):
    """Something nbflow refused or could not do. Shown as a message, without a traceback."""


class UsageError(NbflowError):
    """Bad usage or input. Nothing was changed."""


class JournalError(NbflowError):
    """The journal cannot be read or written."""


class Unreachable(JournalError):
    """There is no connection to a team journal, or it broke."""


class Conflict(NbflowError):
    """Someone else appended to the run first. Read again and decide again."""


class ValueUnavailable(NbflowError):
    """A recorded value was never stored, or is missing, damaged or unloadable."""


class Refused(NbflowError):
    """The run's state does not allow it: a closed gate, a stale request, a cancelled run."""


class CellFailed(NbflowError):
    """A cell's own code raised, now or on an earlier pass. Its traceback has been shown."""


class ContractError(NbflowError, TypeError):
    """An argument, input or result does not fit its annotation."""


class PermissionDenied(Refused):
    """The project's policy does not allow it."""


class InvalidAnswer(UsageError):
    """A form's contents were refused. `fields` says why for each; "" is the form as a whole."""

    def __init__(self, fields: dict[str, str]) -> None:
        self.fields = fields
        lines = [f"{name}: {why}" if name else why for name, why in fields.items()]
        self.summary = "; ".join(lines)
        super().__init__(
            "\n  ".join(["The answer was refused, and the request stays open.", *lines])
        )


class BadScript(UsageError):
    """A scripted answer or event was refused. The run still waits."""


class Failed(Exception):
    """Flow code or a step has failed the run on purpose."""


class StepFailed(Exception):
    """A step's failure, of which only the text is known."""


class ChildFailed(Exception):
    """A child run has failed."""


class CommandFailed(Exception):
    """A program exited with another code than 0."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class TimedOut(TimeoutError):
    """An attempt outlasted its timeout and was stopped."""


class WorkerLost(Exception):
    """The process that had begun an attempt is gone, so its outcome is unknown."""


class Suspended(BaseException):
    """The run waits. Not an Exception, so that `except Exception` lets it through."""


class Attention(Suspended):
    """The run waits for a person to choose between Run again and Keep."""


class Diverged(Suspended):
    """Under `--replay-only`, something would have executed."""


class Rejected(Exception):
    """A person rejected an approval."""

    def __init__(self, message: str, decision: Any = None) -> None:
        super().__init__(message)
        self.decision = decision


class WaitCancelled(Exception):
    """A wait expired, or was cancelled from outside."""

    def __init__(self, message: str, request: str = "", step: str = "", reason: str = "") -> None:
        super().__init__(message)
        self.request, self.step, self.reason = request, step, reason
