"""A form's fields as HTML controls, and what they post as data. The core does the checking."""

import json
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import FormData

from nbflow.control import terms
from nbflow.control.terms import FormField, as_text
from nbflow.core import forms
from nbflow.core.forms import Schema

_CONTROLS = {"choice": "select", "choices": "checkboxes", "boolean": "checkbox"}


@dataclass(frozen=True)
class Field:
    spec: FormField
    schema: Schema

    @property
    def key(self) -> str:
        """Apart from the page's own controls, since a form may have a `comment` too."""
        return f"form.{self.spec.name}"

    @property
    def hint(self) -> str:
        rule = self.spec.rule
        return " ".join(filter(None, [self.spec.description, rule and f"{rule}."]))

    @property
    def control(self) -> str:
        spec = self.spec
        if spec.kind == "boolean" and spec.nullable:
            return "select"
        if forms.decimal(self.schema) is not None:
            return "number"
        # A browser's picker has no zone, and would blank a default that has one.
        if self.schema.get("format") == "date-time" and len(spec.default or "") <= 19:
            return "datetime-local"
        return _CONTROLS.get(spec.kind, spec.kind)

    @property
    def choices(self) -> dict[str, Any]:
        """Each value by its text."""
        if self.spec.kind == "boolean" and self.spec.nullable:
            return {"yes": True, "no": False}
        return {as_text(value): value for value in self.spec.options}

    @property
    def keypad(self) -> str:
        """A phone's number pads have no minus sign."""
        bounds = forms.decimal(self.schema) or self.schema
        if not any(bounds.get(bound, -1) >= 0 for bound in ("minimum", "exclusiveMinimum")):
            return "text"
        return "numeric" if self.schema.get("type") == "integer" else "decimal"

    def shown(self, value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        parts = value if self.control == "checkboxes" and value is not None else [value]
        return ", ".join(as_text(part) for part in parts if part is not None) or "none"

    def texts(self, posted: FormData | None) -> list[str]:
        """What the control holds: what was posted, else the default."""
        if posted is not None and self.key in posted:
            return [str(text) for text in posted.getlist(self.key) if text]
        default = self.spec.default
        if default is None:
            return []
        if self.choices:
            chosen = default if self.control == "checkboxes" else [default]
            return [text for text, value in self.choices.items() if value in chosen]
        return [json.dumps(default) if self.control == "json" else as_text(default)]


def of(schema: Schema) -> list[Field]:
    schemas = forms.fields(schema)
    return [Field(spec, schemas[spec.name]) for spec in terms.fields(schema)]


def read(schema: Schema, posted: FormData) -> dict[str, Any]:
    """A field that is left out gets its default from the core, or is reported as required."""
    data: dict[str, Any] = {}
    for field in (field for field in of(schema) if field.key in posted):
        name, texts, nullable = field.spec.name, field.texts(posted), field.spec.nullable
        if field.control == "checkbox":
            data[name] = "true" in texts
        elif field.control == "checkboxes" and (texts or not nullable):
            data[name] = [field.choices.get(text, text) for text in texts]
        elif texts and field.choices:
            data[name] = field.choices.get(texts[0], texts[0])
        elif texts:
            data |= forms.from_text(schema, {name: texts[0]})
        elif nullable:
            data[name] = None
        elif field.control == "text" and "default" in field.schema:
            data[name] = ""
    return data
