"""Describe a class by what it holds: a cell's class has no file to read its source from."""

import dataclasses
import enum
import inspect
import re
import typing
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial, partialmethod, singledispatchmethod
from importlib import import_module
from types import FunctionType, UnionType
from typing import Any

from nbflow.values.fingerprints.origin import is_own

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_DATACLASS_OPTIONS = ("init", "repr", "eq", "order", "unsafe_hash", "frozen")
_FIELD_OPTIONS = ("default", "init", "repr", "compare", "kw_only", "metadata")
_WRAPPED = {
    property: ("fget", "fset", "fdel"),
    cached_property | partial | partialmethod | singledispatchmethod: ("func",),
}


def functions_in(value: object) -> Iterator[FunctionType]:
    """Yield the user's functions that a value is, or wraps as a decorator does."""
    if isinstance(value, FunctionType) and is_own(value):
        yield value
    elif isinstance(value, FunctionType) and {"dispatch", "registry"} <= vars(value).keys():
        for implementation in vars(value)["registry"].values():  # functools.singledispatch
            yield from functions_in(implementation)
    for kind, attributes in _WRAPPED.items():
        if isinstance(value, kind):
            for attribute in attributes:
                yield from functions_in(getattr(value, attribute))
    if isinstance(value, staticmethod | classmethod):
        yield from functions_in(value.__func__)
    elif callable(value) and not isinstance(value, type):
        wrapped = inspect.getattr_static(value, "__wrapped__", None)
        if wrapped is not None and wrapped is not value:
            yield from functions_in(wrapped)


def methods(cls: type) -> dict[str, list[FunctionType]]:
    """Give the methods that the user wrote in a class."""
    found = {
        name: [function for function in functions_in(member) if not _generated(name, function)]
        for name, member in vars(cls).items()
    }
    return {name: functions for name, functions in found.items() if functions}


def outline(cls: type, own: Callable[[Any], str]) -> str:
    """Describe a class's bases, fields and methods. `own` describes the user's code among them."""
    parts = {
        "name": cls.__qualname__,
        "bases": cls.__bases__,
        "metaclass": type(cls) if is_own(type(cls)) else None,
        "annotations": list(_annotations(cls).items()),
        "methods": {name: [type(vars(cls)[name]), fs] for name, fs in methods(cls).items()},
        "fields": list(_fields(cls)),
        "classes": {n: v for n, v in vars(cls).items() if isinstance(v, type) and n[0] != "_"},
    }
    return _describe(parts, own)


def _generated(name: str, function: FunctionType) -> bool:
    """Whether dataclasses, attrs or Python itself wrote a method."""
    code = function.__code__
    made_up = code.co_filename.startswith(("<string>", "<attrs "))
    in_class = code.co_qualname.endswith(f".{name}") and "__create_fn__" not in code.co_qualname
    return name.startswith("__annotate") or (name.startswith("__") and made_up and not in_class)


def _annotations(cls: type) -> dict[str, object]:
    try:
        return dict(inspect.get_annotations(cls))
    except NameError:  # From Python 3.14 an annotation may name what is not yet defined.
        lazy = import_module("annotationlib")
        return dict(lazy.get_annotations(cls, format=lazy.Format.STRING))


def _fields(cls: Any) -> Iterator[object]:
    """Yield what the makers of record classes keep out of the class's plain attributes."""
    if issubclass(cls, enum.Enum):
        yield [(name, member.value) for name, member in cls.__members__.items()]
    if dataclasses.is_dataclass(cls):
        yield [getattr(vars(cls).get("__dataclass_params__"), o, None) for o in _DATACLASS_OPTIONS]
        for field in dataclasses.fields(cls):
            yield field.name, field.default_factory, [getattr(field, o) for o in _FIELD_OPTIONS]
    for field in vars(cls).get("__attrs_attrs__", ()):
        yield field.name, field.default, field.converter, field.validator
    if hasattr(cls, "__pydantic_decorators__") and hasattr(cls, "model_fields"):
        yield cls.model_config, {name: p.default for name, p in cls.__private_attributes__.items()}
        yield [(name, dict(field.__repr_args__())) for name, field in cls.model_fields.items()]
        for kind in ("field_validators", "model_validators", "field_serializers"):
            for name, decorator in getattr(cls.__pydantic_decorators__, kind).items():
                yield name, getattr(decorator.info, "fields", ()), decorator.info.mode
    yield [vars(cls).get(name) for name in ("_fields", "_field_defaults", "__required_keys__")]


def _describe(value: Any, own: Callable[[Any], str]) -> str:
    describe = partial(_describe, own=own)
    if (origin := typing.get_origin(value)) and origin is not value:  # `Generic` is its own
        origin = "Union" if origin in (typing.Union, UnionType) else origin
        name = "Annotated" if origin is typing.Annotated else describe(origin)
        return name + describe(typing.get_args(value))
    if isinstance(value, type | FunctionType):
        return own(value) if is_own(value) else value.__qualname__
    if isinstance(value, typing.ForwardRef):
        return ascii(value.__forward_arg__)
    if isinstance(value, Mapping):
        return f"{{{','.join(sorted(map(describe, value.items())))}}}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(describe, value))}]"
    if isinstance(value, set | frozenset):
        return f"{{{','.join(sorted(map(describe, value)))}}}"
    if dataclasses.is_dataclass(value):
        held = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
        return describe((type(value), held))
    return "" if value is dataclasses.MISSING else _ADDRESS.sub("", ascii(value))
