"""The engine for a host of your own."""

from nbflow.api.host import Command, Turn, advance, resume, start

__all__ = ["Command", "Turn", "advance", "resume", "start"]
