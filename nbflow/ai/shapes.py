"""An output type: the schema that the model is shown, and the check of its answer."""

import re
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

from nbflow.ai.errors import InvalidOutput
from nbflow.core.errors import UsageError
from nbflow.core.result import problems
from nbflow.values.digest import digest

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


class Shape:
    """Plain text."""

    schema: dict[str, Any] | None = None
    digest = "text"

    def parse(self, text: str) -> Any:
        return text


class _Typed(Shape):
    def __init__(self, kind: Any) -> None:
        from pydantic import PydanticUserError, TypeAdapter, create_model

        try:
            adapter = TypeAdapter(kind)
            # Providers take only an object's schema.
            self._wrapped = adapter.json_schema().get("type") != "object"
            if self._wrapped:
                adapter = TypeAdapter(create_model("Answer", answer=(kind, ...)))
            self.schema = adapter.json_schema()
        except PydanticUserError:
            raise UsageError(
                f"output={kind!r} has no JSON schema. Use str, or a type that pydantic can read."
            ) from None
        self._adapter, self.digest = adapter, digest(self.schema)

    def parse(self, text: str) -> Any:
        fenced = None if text.lstrip().startswith("{") else _FENCED.search(text)
        try:
            value = self._adapter.validate_json(fenced[1] if fenced else text)
        except ValueError as error:
            why = " ".join(problems(error).split())  # type: ignore[arg-type]
            raise InvalidOutput(f"The answer does not fit its schema: {why}") from None
        return value.answer if self._wrapped else value


_TEXT = Shape()


def shape_of(kind: Any) -> Shape:
    if kind is str:
        return _TEXT
    try:
        hash(kind)
    except TypeError:
        return _Typed(kind)
    return _cached(kind, repr(kind))


@lru_cache(maxsize=256)
def _cached(kind: Hashable, spelling: str) -> Shape:
    """Two unions or literals are equal in any order, but their schemas are not."""
    return _Typed(kind)
