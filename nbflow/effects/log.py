"""`log` and `fail`: what flow code has to say."""

from typing import NoReturn

from nbflow.core import events as ev
from nbflow.core.errors import Failed
from nbflow.core.words import printable, redacted
from nbflow.effects.effect import by_position, identify
from nbflow.engine.context import active, flow_frame

MAX_MESSAGE = 10_000


def log(*words: object) -> None:
    """Prints and journals a line, once. It is known by its position, so it is free to reword."""
    frame = active()
    if frame and frame.relay:
        return frame.relay(" ".join(map(str, words)))
    if frame and frame.task:
        effect = frame.task.id
    else:
        within = flow_frame("nbflow.log")
        effect = identify(within, "log", None, by_position(within))
        if effect in within.ledger.run.logged:
            return
    assert frame
    secrets = frame.flow.known.secrets if frame.flow else ()
    message = redacted(" ".join(map(str, words)), secrets)[:MAX_MESSAGE]
    frame.ledger.add(ev.Logged(at=frame.ledger.now(), effect=effect, message=message))
    if not (frame.flow and frame.flow.options.delegate):
        print(printable(message))


def fail(message: str) -> NoReturn:
    """Fails the run on purpose. In a step it also rules out retries."""
    raise Failed(message)
