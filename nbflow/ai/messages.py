"""Requests and replies in nbflow's own terms, so that a replay needs no pydantic-ai."""

from typing import Any, Literal

from msgspec import Struct


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str  # JSON, if the model got it right


class Reply(Struct, frozen=True, omit_defaults=True):
    """The record of a model call. It is part of the journal's format."""

    text: str = ""
    calls: list[ToolCall] = []
    input_tokens: int = 0
    output_tokens: int = 0
    cut_off: bool = False
    native: str = ""  # pydantic-ai's form, with reasoning that a provider wants to get back


class Said(Struct, frozen=True):
    role: Literal["prompt", "tool result"]
    text: str
    call: ToolCall | None = None


Message = Said | Reply


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    schema: dict[str, Any]


class Request(Struct, frozen=True):
    messages: list[Message]
    instructions: str
    schema: dict[str, Any] | None
    tools: list[ToolSpec]
    settings: dict[str, Any]
    timeout: float
