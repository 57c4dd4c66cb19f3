"""A form's JSON schema as HTML controls, and what they post as data. The core does the checking."""

import json
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import FormData

from nbflow.core import forms
from nbflow.core.forms import Schema

_FORMATS = {"date": "date", "date-time": "datetime-local"}
_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "over {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "under {}",
    "maxLength": "up to {} characters",
}


@dataclass(frozen=True)
class Field:
    name: str
    schema: Schema
    required: bool

    @property
    def key(self) -> str:
        """Apart from the page's own controls, since a form may have a `comment` too."""
        return f"form.{self.name}"

    @property
    def label(self) -> str:
        """In sentence case, unless the title is the author's and not pydantic's."""
        words, title = self.name.replace("_", " ").strip(), self.schema.get("title")
        return words.capitalize() if title in (None, words.title()) else str(title)

    @property
    def hint(self) -> str:
        bounds = [text.format(self.schema[k]) for k, text in _BOUNDS.items() if k in self.schema]
        if {"minimum", "maximum"} <= self.schema.keys():
            bounds = ["from {minimum} to {maximum}".format_map(self.schema)]
        rule = "As JSON" if self.control == "json" else ", ".join(bounds).capitalize()
        return " ".join(filter(None, [self.schema.get("description"), rule and f"{rule}."]))

    @property
    def control(self) -> str:
        kind = self.schema.get("type")
        if self.choices:
            return "checkboxes" if kind == "array" else "select"
        if kind == "string":
            return _FORMATS.get(self.schema.get("format", ""), "text")
        return {"boolean": "checkbox", "integer": "number", "number": "number"}.get(
            str(kind), "json"
        )

    @property
    def choices(self) -> dict[str, Any]:
        """Each value by its text."""
        if self.schema.get("type") == "boolean" and self.schema.get("nullable"):
            return {"yes": True, "no": False}
        listed = self.schema.get("items") or self.schema
        values = listed.get("enum", [listed["const"]] if "const" in listed else [])
        return {_text(value): value for value in values}

    @property
    def keypad(self) -> str:
        """A phone's number pads have no minus sign."""
        if not any(self.schema.get(bound, -1) >= 0 for bound in ("minimum", "exclusiveMinimum")):
            return "text"
        return "numeric" if self.schema.get("type") == "integer" else "decimal"

    def shown(self, value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        parts = value if self.control == "checkboxes" and value is not None else [value]
        return ", ".join(_text(part) for part in parts if part is not None) or "none"

    def texts(self, posted: FormData | None) -> list[str]:
        """What the control holds: what was posted, else the default."""
        if posted is not None and self.key in posted:
            return [str(text) for text in posted.getlist(self.key) if text]
        default = self.schema.get("default")
        if default is None:
            return []
        if self.choices:
            chosen = default if self.control == "checkboxes" else [default]
            return [text for text, value in self.choices.items() if value in chosen]
        return [json.dumps(default) if self.control == "json" else _text(default)]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def of(schema: Schema) -> list[Field]:
    required = schema.get("required", ())
    return [Field(name, _zoned(f), name in required) for name, f in forms.fields(schema).items()]


def _zoned(field: Schema) -> Schema:
    """A browser's picker has no zone, and would blank a default that has one."""
    zoned = field.get("format") == "date-time" and len(field.get("default") or "") > 19
    return field | {"format": ""} if zoned else field


def read(schema: Schema, posted: FormData) -> dict[str, Any]:
    """A field that is left out gets its default from the core, or is reported as required."""
    data: dict[str, Any] = {}
    for field in (field for field in of(schema) if field.key in posted):
        texts, nullable = field.texts(posted), field.schema.get("nullable")
        if field.control == "checkbox":
            data[field.name] = "true" in texts
        elif field.control == "checkboxes" and (texts or not nullable):
            data[field.name] = [field.choices.get(text, text) for text in texts]
        elif texts and field.choices:
            data[field.name] = field.choices.get(texts[0], texts[0])
        elif texts:
            data |= forms.from_text(schema, {field.name: texts[0]})
        elif nullable:
            data[field.name] = None
        elif field.control == "text" and "default" in field.schema:
            data[field.name] = ""
    return data
