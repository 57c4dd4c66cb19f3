"""A function's annotations as a contract for its arguments and its result."""

import inspect
import typing
from collections.abc import Callable
from functools import cached_property
from typing import Any

from nbflow.core.errors import ContractError
from nbflow.core.result import problems

_EXACT = (int, str, float, bool, bytes, list, dict, tuple, set, type(None))


class Kind:
    """One annotation. pydantic is imported only when a value needs more than a glance."""

    def __init__(self, annotation: Any, what: str) -> None:
        self.annotation, self._what = annotation, what

    @cached_property
    def adapter(self) -> Any:
        from pydantic import ConfigDict, TypeAdapter

        # As an item, since a model refuses a config from outside.
        kind: Any = tuple[self.annotation]  # type: ignore[name-defined]
        return TypeAdapter(kind, config=ConfigDict(arbitrary_types_allowed=True))

    def check(self, value: Any) -> Any:
        if self.annotation is Any or (type(value) is self.annotation and type(value) in _EXACT):
            return value
        from pydantic import ValidationError

        try:
            valid = self.adapter.validate_python((value,))[0]
            # pydantic checks an Iterable lazily, which would hide its items from the journal.
            return list(valid) if type(valid).__name__ == "ValidatorIterator" else valid
        except ValidationError as error:
            raise ContractError(f"{self._what} is not valid:\n{problems(error, skip=1)}") from None


class Contract:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function, self._name = function, name
        self.signature = inspect.signature(function)
        parameters = self.signature.parameters.values()
        plain = all(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
        self._positions = tuple(self.signature.parameters) if plain else None

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        """Resolved at the first call, when the classes that they name have been defined."""
        try:
            hints = typing.get_type_hints(self._function, include_extras=True)
        except NameError as error:
            raise ContractError(
                f'The annotations of "{self._name}" cannot be read: {error}.'
            ) from None
        kinds = {"return": Kind(hints.get("return", Any), f'The result of "{self._name}"')}
        for name, parameter in self.signature.parameters.items():
            hint = hints.get(name, Any)
            if parameter.kind is parameter.VAR_POSITIONAL:
                hint = tuple[hint, ...]  # type: ignore[valid-type]
            elif parameter.kind is parameter.VAR_KEYWORD:
                hint = dict[str, hint]  # type: ignore[valid-type]
            kinds[name] = Kind(hint, f'Argument "{name}" of "{self._name}"')
        return kinds

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """By name, without defaults: a parameter added later leaves recorded calls as they were."""
        if self._positions is not None and not kwargs and len(args) == len(self._positions):
            return dict(zip(self._positions, args, strict=True))
        try:
            return dict(self.signature.bind(*args, **kwargs).arguments)
        except TypeError as error:
            raise ContractError(f'"{self._name}" cannot be called so: {error}.') from None

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        kinds = self.kinds
        return {name: kinds[name].check(value) for name, value in arguments.items()}

    def apply(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        """Calls a function that takes the same arguments, such as a key or a mock."""
        if self._positions is not None and len(arguments) == len(self._positions):
            return function(*arguments.values())
        bound = inspect.BoundArguments(self.signature, arguments)
        return function(*bound.args, **bound.kwargs)
