"""The pytest face. Every pytest run and every kernel under test imports this, so it is lazy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nbflow.testing.script import Answer, Call, Event
    from nbflow.testing.trial import Trial
    from nbflow.testing.twins import Unfaithful
    from nbflow.testing.workflows import Workflows

__all__ = ["Answer", "Call", "Event", "Trial", "Unfaithful", "Workflows"]

pytest_plugins = ["nbflow.testing.plugin"]  # apart, since a kernel need not have pytest

_HOMES = {
    "Answer": "script",
    "Call": "script",
    "Event": "script",
    "Trial": "trial",
    "Unfaithful": "twins",
    "Workflows": "workflows",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'nbflow.testing' has no attribute {name!r}")
        return getattr(import_module(f"nbflow.testing.{_HOMES[name]}"), name)
