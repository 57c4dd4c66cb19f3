"""Exceptions as the journal and the user see them: without nbflow's own frames."""

import re
import traceback
from collections.abc import Collection
from pathlib import Path
from types import TracebackType

from nbflow.core.events import Failure
from nbflow.core.words import redacted

_PACKAGE = str(Path(__file__).parent.parent / "_")[:-1]
_PLUMBING = ("contextlib.py", "interactiveshell.py")
_MAX_TEXT = 20_000
_NOT_AWAITABLE = re.compile(r"can't be (used in 'await' expression|awaited)$")


def user_traceback(error: BaseException) -> TracebackType | None:
    kept, entry = [], error.__traceback__
    while entry:
        if not _is_ours(entry.tb_frame.f_code.co_filename):
            kept.append(entry)
        entry = entry.tb_next
    for each in reversed(kept):
        entry = TracebackType(entry, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return entry


def _is_ours(filename: str) -> bool:
    return filename.startswith(_PACKAGE) or filename.endswith(_PLUMBING)


def unwrap(error: BaseException) -> BaseException:
    """Undoes what our own coroutines make of a StopIteration in the user's code."""
    if isinstance(error.__cause__, StopIteration) and user_traceback(error) is None:
        return error.__cause__
    return error


def explain_await(error: BaseException) -> None:
    if type(error) is TypeError and _NOT_AWAITABLE.search(str(error)):
        advice = "Calling an effect already waits for it. To await one: await effect.submit(...)"
        error.args = (f"{error}. {advice}",)


def describe(error: BaseException, secrets: Collection[str] = ()) -> Failure:
    report = traceback.TracebackException(type(error), error, user_traceback(error))
    texts = (_clip(redacted(text, secrets)) for text in (str(report), "".join(report.format())))
    return Failure(type(error).__name__, *texts)


def _clip(text: str) -> str:
    if len(text) <= _MAX_TEXT:
        return text
    return f"{text[: _MAX_TEXT // 2]}\n[...]\n{text[-_MAX_TEXT // 2 :]}"
