"""Exceptions as the journal and the user see them: without nbflow's own frames."""

import traceback
from pathlib import Path
from types import TracebackType

from nbflow.core.events import Failure

_PACKAGE = str(Path(__file__).parent.parent / "_")[:-1]
_MAX_TEXT = 20_000


def user_traceback(error: BaseException) -> TracebackType | None:
    """The traceback from the first frame that is the user's."""
    frame = error.__traceback__
    while frame and _is_ours(frame.tb_frame.f_code.co_filename):
        frame = frame.tb_next
    return frame


def _is_ours(filename: str) -> bool:
    return filename.startswith(_PACKAGE) or filename.endswith("contextlib.py")


def unwrap(error: BaseException) -> BaseException:
    """Undoes what our own coroutines make of a StopIteration in the user's code."""
    if isinstance(error.__cause__, StopIteration) and user_traceback(error) is None:
        return error.__cause__
    return error


def describe(error: BaseException) -> Failure:
    report = traceback.TracebackException(type(error), error, user_traceback(error))
    return Failure(type(error).__name__, _clip(str(report)), _clip("".join(report.format())))


def _clip(text: str) -> str:
    if len(text) > _MAX_TEXT:
        text = f"{text[: _MAX_TEXT // 2]}\n[...]\n{text[-_MAX_TEXT // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
