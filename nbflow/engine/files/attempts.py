"""The files' part in an attempt. Only a pass that has met a file comes here."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice

from nbflow.core import events as ev
from nbflow.core.errors import UsageError, ValueUnavailable
from nbflow.engine.context import Frame
from nbflow.engine.files import folders
from nbflow.engine.files.paths import use_of, workspace

_MOST_ITEMS = 1000


def begin(frame: Frame, inputs: Iterable[object]) -> None:
    """Allows for paths that the attempt gets as text, whose use cannot be seen."""
    space = workspace(frame)
    root = str(space.root)
    texts = [text for text in _texts(inputs, 3) if root in text]
    watched = {""} if frame.alone else space.spelled
    if (texts or watched) and (use := use_of(frame)):
        space.watch(use, watched)
        for text in texts:
            whole = text.startswith(root + os.sep) and "*" not in text
            space.reach(folders.checked(text[len(root) + 1 :]) if whole else "", use, here=True)


def _texts(values: Iterable[object], depth: int) -> Iterator[str]:
    for value in islice(values, _MOST_ITEMS):
        if type(value) is str:
            yield value
        elif depth and type(value) in (list, tuple, dict):
            items = value.values() if isinstance(value, dict) else value
            yield from _texts(items, depth - 1)  # type: ignore[arg-type]


def end(frame: Frame, *, completed: bool) -> ev.Files | None:
    """Records the attempt's files, or rolls them back."""
    space, use = workspace(frame), use_of(frame)
    assert use
    try:
        space.own()
        return space.record(use) if completed else None
    except (OSError, ValueUnavailable) as error:
        raise UsageError(
            f'Step "{use.effect}" ran, but its files were not stored: {error}. '
            "Put that right, and run it again."
        ) from error
    finally:
        frame.use = None
        space.release(use)
