"""Notes what was said in the running attempt, whose outcome takes it into the journal."""

import threading
from collections.abc import Collection, Iterable, Iterator

from nbflow.ai.messages import Reply, Request
from nbflow.core.events import Exchange
from nbflow.core.words import redacted
from nbflow.engine.context import Frame

MAX_TEXT = 20_000
MAX_QUOTED = 200  # exchanges of one attempt, beyond which only their usage is kept

Line = tuple[str, str]
_lock = threading.Lock()  # the threads of a step cell share its frame


def note(
    frame: Frame,
    lines: Iterable[Line],
    secrets: Collection[str],
    model: str = "",
    reply: Reply | None = None,
) -> None:
    kept = [(role, _clipped(redacted(text, secrets))) for role, text in lines if text]
    tokens = (reply.input_tokens, reply.output_tokens) if reply else (0, 0)
    with _lock:
        noted = frame.exchanges = frame.exchanges or []
        noted.append(Exchange(kept if len(noted) < MAX_QUOTED else [], model, *tokens))


def asked(request: Request) -> list[Line]:
    """Only what is new: the earlier turns have the rest."""
    lines: list[Line] = []
    for message in reversed(request.messages):
        if isinstance(message, Reply):
            return lines
        lines.insert(0, (message.role, message.text))
    return [("instructions", request.instructions), *lines]


def answered(reply: Reply) -> Iterator[Line]:
    yield "reply", reply.text
    yield from (("tool call", f"{call.name}({call.arguments})") for call in reply.calls)
    if reply.cut_off:
        yield "error", "The reply was cut off at the model's token limit."


def _clipped(text: str) -> str:
    if len(text) <= MAX_TEXT:
        return text
    return f"{text[: MAX_TEXT // 2]}\n[...]\n{text[-MAX_TEXT // 2 :]}"
