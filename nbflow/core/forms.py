"""Checking a form's contents against its JSON schema, which needs none of the user's code."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from typing import Any

from nbflow.core.errors import InvalidAnswer
from nbflow.core.words import quoted

MAX_FORM = 1 << 20

Schema = dict[str, Any]

_DATES = {"date": date, "date-time": datetime}


def fields(schema: Schema) -> dict[str, Schema]:
    """Each field's own schema, with a reference resolved and `X | None` reduced to X."""
    return {name: _plain(each, schema) for name, each in schema.get("properties", {}).items()}


def _plain(field: Schema, root: Schema) -> Schema:
    rest = {k: v for k, v in field.items() if k not in ("$ref", "anyOf")}
    options = [each for each in field.get("anyOf", ()) if each != {"type": "null"}]
    if len(options) == 1:
        return _plain(options[0], root) | rest | {"nullable": True}
    if "$ref" in field:
        named = root.get("$defs", {}).get(field["$ref"].rpartition("/")[2], {})
        return {k: v for k, v in named.items() if k not in ("title", "description")} | rest
    return field | {"items": _plain(field["items"], root)} if field.get("items") else field


def from_text(schema: Schema, texts: Mapping[str, str]) -> dict[str, Any]:
    """What was typed, as data: text stays text where the field is text, and is JSON elsewhere."""
    known, data = fields(schema), dict[str, Any](texts)
    for name, text in texts.items():
        kind = known.get(name, {}).get("type")
        if kind != "string":
            with suppress(ValueError, RecursionError):
                data[name] = json.loads(text.lower() if kind == "boolean" else text)
    return data


def checked(schema: Schema, payload: Mapping[str, Any]) -> dict[str, Any]:
    """The contents with their defaults. Raises with a message for every field that is wrong."""
    known = schema.get("properties", {})
    takes = f"the form has {quoted(known)}" if known else "this request has no form"
    problems = {name: f"no such field; {takes}" for name in payload if name not in known}
    data = {name: each["default"] for name, each in known.items() if "default" in each} | {
        **payload
    }
    problems |= {name: "is required" for name in schema.get("required", ()) if name not in data}
    for name, field in fields(schema).items():
        if name not in payload or (payload[name] is None and field.get("nullable")):
            continue
        if problem := problem_with(field | {"$defs": schema.get("$defs", {})}, payload[name]):
            problems[name] = problem.removeprefix("data").strip()
    if problems:
        raise InvalidAnswer(problems)
    return data


def problem_with(schema: Schema, value: Any) -> str | None:
    import fastjsonschema

    try:
        if len(json.dumps(value, allow_nan=False)) > MAX_FORM:
            return "is over 1 MiB"
        # Formats other than dates are left to the type's own validation.
        fastjsonschema.validate(schema, value, use_formats=False, use_default=False)
    except fastjsonschema.JsonSchemaValueException as error:
        return str(error.message)
    except (TypeError, ValueError, RecursionError):
        return "is not a JSON value"
    try:
        if isinstance(value, str) and (kind := _DATES.get(schema.get("format", ""))):
            kind.fromisoformat(value)
    except ValueError:
        return "must be a date, written as 2027-01-31"
    return None
