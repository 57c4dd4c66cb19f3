"""A request's terms and form in words, for every face to lay out in its own way."""

import json
import math
from typing import Any, Literal

from nbflow.control.models import InboxItem, Model, Request
from nbflow.core import forms
from nbflow.core.words import listed, span, when
from nbflow.engine import clock

Kind = Literal["text", "number", "boolean", "choice", "choices", "date", "json"]

_KINDS: dict[str, Kind] = {
    "string": "text",
    "integer": "number",
    "number": "number",
    "boolean": "boolean",
}
_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "over {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "under {}",
    "multipleOf": "in steps of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {}",
    "maxItems": "at most {}",
}


class FormField(Model):
    name: str
    label: str
    description: str
    kind: Kind
    takes: str  # the type and its bounds, in words
    options: list[Any]
    required: bool
    nullable: bool
    default: Any

    @property
    def summary(self) -> str:
        default = "optional" if self.default is None else f"default {as_text(self.default)}"
        takes = f"{self.takes}; {'required' if self.required else default}"
        return f"{takes}. {self.description}" if self.description else takes

    @property
    def rule(self) -> str:
        """What to type, where the control does not show that."""
        plain = self.kind not in ("text", "number", "json") or self.takes in ("text", "date-time")
        return "" if plain else self.takes[0].upper() + self.takes[1:]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def fields(schema: forms.Schema) -> list[FormField]:
    required = schema.get("required", ())
    return [field(name, each, name in required) for name, each in forms.fields(schema).items()]


def field(name: str, schema: forms.Schema, required: bool) -> FormField:
    kind, options = _kind(schema)
    decimal = forms.decimal(schema)
    limits = schema | (decimal or {})
    bounds = [words.format(limits[key]) for key, words in _BOUNDS.items() if key in limits]
    choices = ", ".join(map(as_text, options))
    takes = {
        "number": "whole number" if schema.get("type") == "integer" else "number",
        "text": str(schema.get("format", "text")) if decimal is None else "number",
        "boolean": "true or false",
        "choice": f"one of {choices}",
        "choices": f"a list of {choices}",
        "json": "JSON",
    }.get(kind, kind)
    spaced, title = name.replace("_", " "), schema.get("title")
    return FormField(
        name=name,
        label=title if title and title != spaced.title() else spaced.capitalize(),
        description=schema.get("description", ""),
        kind=kind,
        takes=", ".join([takes, *bounds]),
        options=options,
        required=required,
        nullable=schema.get("nullable", False),
        default=schema.get("default"),
    )


def _kind(schema: forms.Schema) -> tuple[Kind, list[Any]]:
    if "enum" in schema or "const" in schema:
        return "choice", schema.get("enum") or [schema.get("const")]
    if isinstance(items := schema.get("items"), dict) and "enum" in items:
        return "choices", items["enum"]
    if schema.get("format") == "date":
        return "date", []
    if forms.decimal(schema) is not None:
        return "text", []  # a Decimal, which a float would round
    return _KINDS.get(str(schema.get("type")), "json"), []


def labels(item: InboxItem) -> list[tuple[str, str]]:
    rows = [("Priority", item.priority), ("Classification", item.classification)]
    return [row for row in [*rows, ("Tags", ", ".join(item.tags))] if row[1]]


def facts(request: Request) -> list[tuple[str, str]]:
    """What someone who is about to answer should know."""
    if request.state != "waiting":
        return []
    people = ", ".join(request.approvers) or "anyone" * request.not_requester
    so_far = f"{len(request.approved_by)} of {request.quorum}"
    by = f", by {listed(request.approved_by)}" if request.approved_by else ""
    oldest_first = sorted(request.upstream.items(), key=lambda step: step[1])
    deadline = request.deadline and f"{left(request.deadline)}, on {when(request.deadline)}"
    rows = [
        ("Due" if request.kind == "sleep" else "Expires", deadline or ""),
        ("Based on", listed(f"{name} ({ago(at)})" for name, at in oldest_first)),
        ("May answer", people + ", but not whoever asked" * request.not_requester),
        ("Approvals", so_far + by if request.quorum > 1 else ""),
    ]
    return [row for row in rows if row[1]]


def left(deadline: float) -> str:
    seconds = max(math.ceil(deadline - clock.now()), 0)
    return f"in {seconds} s" if seconds < 120 else f"in {span(seconds)}"


def ago(at: float) -> str:
    seconds = clock.now() - at
    return "just now" if seconds < 120 else f"{span(seconds)} ago"
