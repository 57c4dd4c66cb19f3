"""`[tool.nbflow]` in the nearest `pyproject.toml` that has it."""

import os
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from nbflow.core.errors import UsageError
from nbflow.core.words import quoted

T = TypeVar("T")

_KNOWN = ("groups", "rules", "notify", "web", "ai")


def settings(start: str, kind: type[T]) -> T | None:
    """The part of the table that `kind` has fields for. An edit takes effect at once."""
    folder = os.path.abspath(start)
    while True:
        file = os.path.join(folder, "pyproject.toml")
        if os.access(file, os.F_OK) and (table := _table(file, os.stat(file).st_mtime_ns)):
            try:
                return msgspec.convert(table, kind)
            except msgspec.ValidationError as error:
                raise UsageError(f"[tool.nbflow] in {file} is not valid: {error}.") from None
        if folder == (folder := os.path.dirname(folder)):
            return None


@lru_cache(maxsize=64)
def _table(file: str, version: int) -> dict[str, Any]:
    try:
        with open(file, encoding="utf-8-sig") as stream:
            text = stream.read()
        if "nbflow" not in text:
            return {}
        import tomllib

        table: dict[str, Any] = tomllib.loads(text).get("tool", {}).get("nbflow", {})
    except (OSError, ValueError) as error:  # an unreadable policy must not pass for none
        raise UsageError(f"{file} cannot be read: {error}. Correct it and try again.") from None
    if unknown := [key for key in table if key not in _KNOWN]:
        raise UsageError(
            f"[tool.nbflow] in {file} has no {quoted(unknown)}, only {quoted(_KNOWN)}."
        )
    return table
