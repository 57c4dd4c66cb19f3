"""A form drawn from a JSON schema. It only collects: the core says what is valid."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Any

import ipywidgets as w

from nbflow.control.terms import FormField, as_text
from nbflow.core.errors import InvalidAnswer
from nbflow.core.words import printable
from nbflow.widgets import controls
from nbflow.widgets.static import safe

_BLANK = object()


class _Input:
    """Text, and whatever is typed as JSON. A number box would bend a value to fit its bounds."""

    def __init__(self, field: FormField, label: str) -> None:
        self.field = field
        kind = w.Textarea if field.kind == "json" else w.Text
        self.widget = controls.text(label, kind=kind)
        self.parts = [self.widget]

    def get(self) -> Any:
        typed = self.widget.value
        if not typed.strip():
            return "" if self.field.kind == "text" and self._was_cleared else _BLANK
        if self.field.kind == "text":
            return typed
        try:
            return json.loads(typed)
        except (ValueError, RecursionError) as error:
            number = self.field.kind == "number"
            raise ValueError("must be a number" if number else f"is not JSON: {error}") from None

    @property
    def _was_cleared(self) -> bool:
        return bool(self.field.default) and not self.field.nullable

    def set(self, value: Any) -> None:
        shown = as_text(value) if self.field.kind == "text" else json.dumps(value)
        self.widget.value = "" if value is None else shown


class _Tick(_Input):
    def __init__(self, field: FormField, label: str) -> None:
        self.field, self.widget = field, controls.checkbox(label)
        self.parts = [self.widget]

    def get(self) -> Any:
        return self.widget.value

    def set(self, value: Any) -> None:
        self.widget.value = bool(value)


class _Choice(_Input):
    def __init__(self, field: FormField, label: str) -> None:
        boolean = field.kind == "boolean"
        self.field, self._options = field, [True, False] if boolean else field.options
        shown = ["Yes", "No"] if boolean else [printable(as_text(each)) for each in field.options]
        blank = [("", -1)] if field.nullable or field.default is None else []
        options = [*blank, *((text, number) for number, text in enumerate(shown))]
        self.widget = controls.make(w.Dropdown, description=label, options=options)
        self.parts = [self.widget]

    def get(self) -> Any:
        return _BLANK if self.widget.value < 0 else self._options[self.widget.value]

    def set(self, value: Any) -> None:
        if value in self._options:
            self.widget.value = self._options.index(value)
        else:
            self.widget.index = 0


class _Ticks(_Input):
    def __init__(self, field: FormField, label: str) -> None:
        self.field = field
        self.parts = [controls.checkbox(printable(as_text(each))) for each in field.options]
        heading = controls.html(safe(label), "label")
        self.widget = controls.column([heading, controls.row(self.parts, "ticks")])

    def get(self) -> Any:
        both = zip(self.field.options, self.parts, strict=True)
        ticked = [option for option, box in both if box.value]
        return None if not ticked and self.field.nullable else ticked

    def set(self, value: Any) -> None:
        for option, box in zip(self.field.options, self.parts, strict=True):
            box.value = option in (value or ())


class _Date(_Input):
    def __init__(self, field: FormField, label: str) -> None:
        self.field, self.widget = field, controls.make(w.DatePicker, description=label)
        self.parts = [self.widget]

    def get(self) -> Any:
        return self.widget.value.isoformat() if self.widget.value else _BLANK

    def set(self, value: Any) -> None:
        with suppress(ValueError):
            self.widget.value = date.fromisoformat(value) if value else None


def _input(field: FormField) -> _Input:
    optional = not field.required and field.default is None
    label = printable(field.label) + " (optional)" * optional
    if field.kind == "boolean" and not field.nullable:
        return _Tick(field, printable(field.label))
    kinds = {"boolean": _Choice, "choice": _Choice, "choices": _Ticks, "date": _Date}
    return kinds.get(field.kind, _Input)(field, label)


def _hint(field: FormField) -> str:
    return "<br>".join(map(safe, filter(None, [field.description, field.rule])))


class FormView:
    def __init__(self, fields: list[FormField]) -> None:
        self._inputs = {field.name: _input(field) for field in fields}
        self._errors = {field.name: controls.Message() for field in fields}
        self._boxes = {}
        for name, each in self._inputs.items():
            each.set(each.field.default)
            parts = [
                each.widget,
                self._errors[name].widget,
                controls.html(_hint(each.field), "hint"),
            ]
            self._boxes[name] = controls.column(parts, "field", f"is-{each.field.kind}")
        self.widget = controls.make(w.GridBox, "form", children=list(self._boxes.values()))

    def read(self) -> tuple[dict[str, Any], dict[str, str]]:
        """The contents, and what could not be read. A blank field is None or left out."""
        data, problems = dict[str, Any](), {}
        for name, each in self._inputs.items():
            try:
                value = each.get()
            except ValueError as error:
                problems[name] = str(error)
                continue
            if value is not _BLANK:
                data[name] = value
            elif each.field.nullable:
                data[name] = None
        return data, problems

    def fix(self, agreed: Mapping[str, Any]) -> None:
        """Shows what an earlier approver filled in, which the others can only agree to."""
        for name, each in self._inputs.items():
            each.set(agreed.get(name))
            for part in each.parts:
                part.disabled = True

    def mark(self, refusal: InvalidAnswer | None) -> str:
        """Puts each message beside its field. Returns those that belong to none."""
        problems = refusal.fields if refusal else {}
        for name, box in self._boxes.items():
            why = problems.get(name, "")
            self._errors[name].fail(why[:1].upper() + why[1:])
            (box.add_class if why else box.remove_class)("nbflow-invalid")
        if wrong := [each for name, each in self._inputs.items() if name in problems]:
            wrong[0].parts[0].focus()
        return " ".join(why for name, why in problems.items() if name not in self._inputs)
