"""`ai.agent`: a tool loop. It is flow code, so every pass rebuilds it from the journal."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Unpack
from weakref import WeakKeyDictionary

from nbflow.ai import turns
from nbflow.ai.config import calling_frame
from nbflow.ai.errors import LimitReached
from nbflow.ai.generation import streams
from nbflow.ai.messages import Message, Reply, Said, ToolCall
from nbflow.ai.tools import Tool
from nbflow.ai.turns import Brief, Options, Turn, text_of
from nbflow.core.calls import Calls
from nbflow.core.errors import UsageError
from nbflow.core.words import quoted
from nbflow.engine.flow import Flow


@dataclass
class _Part:
    """The conversation as one execution of one flow cell has left it."""

    calls: Calls
    messages: list[Message]


# By pass, so that an agent that outlives one, or serves several runs, carries nothing over.
_conversations: "WeakKeyDictionary[Flow, dict[Agent, list[_Part]]]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Agent:
    model: str
    tools: dict[str, Tool]
    max_turns: int
    max_tokens: int | None
    options: Options

    def __call__(self, prompt: str, *, stream: bool | None = None) -> Any:
        """Goes on with the conversation until the model answers without calling a tool."""
        frame = calling_frame("Calling an agent")
        brief = Brief(self.model, "agent", self.options, [t.spec for t in self.tools.values()])
        if frame.ledger.run.created.dry_run:
            return turns.skip(frame, brief, prompt).result()
        part, stream = self._part(frame.flow), streams(brief, stream)
        messages, used = [*part.messages, Said("prompt", text_of(prompt, "A prompt"))], 0
        self._require_room(brief, messages, used)
        while True:
            frame.flow.proceed()
            turn: Turn = turns.submit(
                frame, None, brief, messages, stream=stream, whole=True
            ).result()
            messages, used = [*messages, turn.reply], used + 1
            if not (turn.reply.calls and self.tools):
                part.messages = messages
                return turn.output
            # Before the tools: none should act if the model can never hear of it.
            self._require_room(brief, messages, used)
            messages += [Said("tool result", self._answer(c), c) for c in turn.reply.calls]
            part.messages = messages

    def _part(self, flow: Flow) -> _Part:
        """A cell that is executed again takes the conversation back to where it found it."""
        parts = _conversations.setdefault(flow, {}).setdefault(self, [])
        if not (parts and parts[-1].calls is flow.calls):
            cells = [part.calls.cell for part in parts]
            if flow.calls.cell in cells:
                del parts[cells.index(flow.calls.cell) :]
            parts.append(_Part(flow.calls, parts[-1].messages if parts else []))
        return parts[-1]

    def _answer(self, call: ToolCall) -> str:
        if call.name not in self.tools:
            return f'There is no tool "{call.name}", only {quoted(self.tools)}.'
        return self.tools[call.name].answer(call.arguments)

    def _require_room(self, brief: Brief, messages: list[Message], used: int) -> None:
        tokens = sum(m.input_tokens + m.output_tokens for m in messages if isinstance(m, Reply))
        if used >= self.max_turns:
            spent, limit = f"{used} turns", "max_turns"
        elif self.max_tokens is not None and tokens >= self.max_tokens:
            spent, limit = f"{tokens} tokens", "max_tokens"
        else:
            return
        raise LimitReached(
            f'Agent "{brief.name}" has used {spent} and is not done. Raise {limit} and run again, '
            "and it goes on from there."
        )


def agent(
    model: str,
    *,
    tools: Iterable[Tool] = (),
    max_turns: int = 10,
    max_tokens: int | None = None,
    **options: Unpack[Options],
) -> Agent:
    """`max_turns` bounds each call of the agent, and `max_tokens` its whole conversation."""
    named: dict[str, Tool] = {}
    for each in tools:
        if not isinstance(each, Tool):
            raise UsageError(f"{each!r} is not a tool. Decorate its function with @ai.tool.")
        if named.setdefault(each.name, each) is not each:
            raise UsageError(f'Two tools are named "{each.name}". Give one of them a name=.')
    for name, limit in (("max_turns", max_turns), ("max_tokens", max_tokens)):
        if not ((type(limit) is int and limit > 0) or (name, limit) == ("max_tokens", None)):
            raise UsageError(f"{name}={limit!r} is not a number above 0.")
    Brief(model, "agent", options)  # refuses a bad option where it was written
    return Agent(model, named, max_turns, max_tokens, options)
