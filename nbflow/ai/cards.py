"""What a person is shown of a tool call, and the options of the request."""

import dataclasses
import json
import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from enum import Enum
from typing import Any

from nbflow.core import answers
from nbflow.core.errors import UsageError
from nbflow.core.words import listed, redacted, seconds

_TERMS = [
    "approvers",
    "classification",
    "description",
    "not_requester",
    "priority",
    "quorum",
    "tags",
]
_OPTIONS = [*_TERMS, "timeout", "title"]
_BRIEF = 200  # characters of the arguments in a listing
# Python calls these printable, but they draw nothing: fillers and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u3164\uffa0\ufe00-\ufe0f\U000e0100-\U000e01ef]")


def checked_options(tool: str, wish: object) -> dict[str, Any] | None:
    """The options for `nbflow.approval`, or None if the tool needs no approval."""
    if isinstance(wish, bool):
        return {} if wish else None
    if not isinstance(wish, Mapping):
        raise UsageError(f'approval={wish!r} of tool "{tool}" is not True, False or a dict.')
    if unknown := wish.keys() - _OPTIONS:
        raise UsageError(
            f'The approval of tool "{tool}" has no option {min(map(repr, unknown))}: it shows the '
            f"arguments, and is answered with yes or no. It takes {listed(_OPTIONS)}."
        )
    options: dict[str, Any] = {
        k: list(v) if isinstance(v, Iterator) else v for k, v in wish.items()
    }
    try:
        answers.terms(**{k: v for k, v in options.items() if k in _TERMS})
    except (TypeError, AttributeError):
        raise UsageError(f'The approvers and tags of tool "{tool}" must be lists of str.') from None
    if options.get("timeout") is not None:
        seconds(options["timeout"])
    return options


def unshowable(tool: str, what: str) -> UsageError:
    return UsageError(
        f'Tool "{tool}" needs approval, but its arguments hold {what}, which a person cannot be '
        "shown. Take plain data, and get the rest inside the tool."
    )


def plain(tool: str, value: Any) -> Any:
    """The value as JSON data, read from the objects: their serialisers may hide or alter it."""
    from pydantic import BaseModel
    from pydantic_core import to_jsonable_python

    def refuse(value: object) -> None:
        raise unshowable(tool, f"a {type(value).__name__}")

    if isinstance(value, Iterator) or hasattr(value, "get_secret_value"):
        refuse(value)
    if isinstance(value, BaseModel):
        if value.__pydantic_private__:
            raise unshowable(tool, f"private attributes of {type(value).__name__}")
        return plain(tool, vars(value) | (value.model_extra or {}))
    if dataclasses.is_dataclass(value):
        declared = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
        return plain(tool, declared | getattr(value, "__dict__", {}))
    if isinstance(value, Enum):
        return plain(tool, value.value)
    if isinstance(value, Mapping):
        pairs = [(plain(tool, key), plain(tool, item)) for key, item in value.items()]
        return dict(pairs) if all(type(key) is str for key in value) else pairs
    if isinstance(value, set | frozenset):
        return sorted((plain(tool, item) for item in value), key=repr)
    if isinstance(value, list | tuple | deque):
        return [plain(tool, item) for item in value]
    if isinstance(value, bytes):
        return repr(value)
    return value if isinstance(value, float) else to_jsonable_python(value, fallback=refuse)


def evidence(tool: str, data: dict[str, Any], secrets: Collection[str]) -> str:
    return _visible(f"{tool}({json.dumps(data, indent=2, ensure_ascii=False)})", secrets)


def description(own: object, data: dict[str, Any], secrets: Collection[str]) -> str:
    """Tells one request from another in a listing."""
    text = _visible(json.dumps(data, ensure_ascii=False), secrets)
    text = text if len(text) <= _BRIEF else text[: _BRIEF - 3] + "..."
    return f"{redacted(str(own or ''), secrets)[: answers.MAX_TEXT - _BRIEF - 1]} {text}".lstrip()


def _visible(text: str, secrets: Collection[str]) -> str:
    return "".join(
        char
        if char == "\n" or (char.isprintable() and not _BLANK.match(char))
        else ascii(char)[1:-1]
        for char in redacted(text, secrets)
    )
