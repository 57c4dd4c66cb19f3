"""Values that are only a way into another object: bound methods and the views of a dict."""

import gc
import types
from typing import Any

VIEWS: dict[type, Any] = {type(view({})): view for view in (dict.keys, dict.values, dict.items)}
BOUND: tuple[type, ...] = (types.MethodType, types.BuiltinMethodType, *VIEWS)


def owner(value: Any) -> Any:
    # A view's `mapping` is only a proxy of its dict.
    return gc.get_referents(value)[0] if type(value) in VIEWS else value.__self__


def rebound(value: Any, to: object) -> Any:
    """The same method or view of another object."""
    if to is owner(value):
        return value
    if type(value) is types.MethodType:
        return types.MethodType(value.__func__, to)
    return VIEWS[type(value)](to) if type(value) in VIEWS else getattr(to, value.__name__)
