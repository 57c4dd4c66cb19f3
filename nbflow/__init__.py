"""Durable Jupyter notebooks. In a notebook, begin with `%load_ext nbflow`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nbflow.core.errors import NbflowError, Rejected, Suspended, ValueUnavailable, WaitCancelled

if TYPE_CHECKING:
    from nbflow.core.decision import Decision
    from nbflow.engine.context import context
    from nbflow.magics import load_ipython_extension
    from nbflow.values.codecs import register_codec

__all__ = [
    "Decision",
    "NbflowError",
    "Rejected",
    "Suspended",
    "ValueUnavailable",
    "WaitCancelled",
    "context",
    "load_ipython_extension",
    "register_codec",
]

# Imported on first use, so that each face pays only for what it needs.
_HOMES = {
    "Decision": "core.decision",
    "context": "engine.context",
    "load_ipython_extension": "magics",
    "register_codec": "values.codecs",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'nbflow' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"nbflow.{_HOMES[name]}"), name)
        return value
