"""Models and agents as durable effects. Off until the project configures one."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nbflow.ai.errors import (
    CodeFailed,
    Disabled,
    InvalidOutput,
    LimitReached,
    ModelError,
    ToolError,
)

if TYPE_CHECKING:
    from nbflow.ai.agents import agent
    from nbflow.ai.coding import CodeResult, code
    from nbflow.ai.generation import generate
    from nbflow.ai.tools import tool

__all__ = [
    "CodeFailed",
    "CodeResult",
    "Disabled",
    "InvalidOutput",
    "LimitReached",
    "ModelError",
    "ToolError",
    "agent",
    "code",
    "generate",
    "tool",
]

_HOMES = {
    "agent": "agents",
    "CodeResult": "coding",
    "code": "coding",
    "generate": "generation",
    "tool": "tools",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'nbflow.ai' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"nbflow.ai.{_HOMES[name]}"), name)
        return value
