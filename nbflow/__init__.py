"""Durable Jupyter notebooks. In a notebook, begin with `%load_ext nbflow`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nbflow.core.errors import (
    ChildFailed,
    CommandFailed,
    ContractError,
    Failed,
    NbflowError,
    PermissionDenied,
    Rejected,
    StepFailed,
    Suspended,
    TimedOut,
    ValueUnavailable,
    WaitCancelled,
)

if TYPE_CHECKING:
    from nbflow import ai
    from nbflow.api.runs import Journal, Run
    from nbflow.api.workflow import workflow
    from nbflow.core.decision import Decision
    from nbflow.effects.approval import approval
    from nbflow.effects.command import command
    from nbflow.effects.event import event
    from nbflow.effects.gather import gather
    from nbflow.effects.log import fail, log
    from nbflow.effects.loop import loop
    from nbflow.effects.race import race
    from nbflow.effects.readings import now, random, uuid
    from nbflow.effects.sleep import sleep
    from nbflow.effects.step import step
    from nbflow.engine.context import context
    from nbflow.engine.files.paths import path
    from nbflow.engine.handles import Handle
    from nbflow.magics import load_ipython_extension
    from nbflow.values.codecs import register_codec

__all__ = [
    "ChildFailed",
    "CommandFailed",
    "ContractError",
    "Decision",
    "Failed",
    "Handle",
    "Journal",
    "NbflowError",
    "PermissionDenied",
    "Rejected",
    "Run",
    "StepFailed",
    "Suspended",
    "TimedOut",
    "ValueUnavailable",
    "WaitCancelled",
    "ai",
    "approval",
    "command",
    "context",
    "event",
    "fail",
    "gather",
    "load_ipython_extension",
    "log",
    "loop",
    "now",
    "path",
    "race",
    "random",
    "register_codec",
    "sleep",
    "step",
    "uuid",
    "workflow",
]

# Imported on first use, so that each face pays only for what it needs.
_HOMES = {
    "Journal": "api.runs",
    "Run": "api.runs",
    "workflow": "api.workflow",
    "Decision": "core.decision",
    "approval": "effects.approval",
    "command": "effects.command",
    "event": "effects.event",
    "gather": "effects.gather",
    "fail": "effects.log",
    "log": "effects.log",
    "loop": "effects.loop",
    "race": "effects.race",
    "now": "effects.readings",
    "random": "effects.readings",
    "uuid": "effects.readings",
    "sleep": "effects.sleep",
    "step": "effects.step",
    "context": "engine.context",
    "path": "engine.files.paths",
    "Handle": "engine.handles",
    "load_ipython_extension": "magics",
    "register_codec": "values.codecs",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "ai":
            return import_module("nbflow.ai")
        if name not in _HOMES:
            raise AttributeError(f"module 'nbflow' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"nbflow.{_HOMES[name]}"), name)
        return value
