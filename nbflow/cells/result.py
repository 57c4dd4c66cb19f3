"""`%%result`: completes the run."""

from nbflow.cells.analysis.source import Source
from nbflow.cells.body import Program
from nbflow.cells.options import words
from nbflow.cells.session import Pass, Session
from nbflow.core import actions, gate
from nbflow.core import events as ev
from nbflow.core.errors import UsageError
from nbflow.core.result import canonical
from nbflow.core.state import Run


async def give(session: Session, within: Pass, line: str, source: Source) -> None:
    within.look()
    gate.require_finished(within.ledger.refresh(), within.place)
    kind = _type(session, " ".join(words(line)))
    value = await Program(session.shell, source, show=False).run()
    if kind is None and value is not None:
        raise UsageError(
            "A result needs a type. Name it after the magic, as in "
            f"%%result {type(value).__name__}, or end the cell without a value."
        )
    within.result = canonical(value, kind)
    complete(within)


def _type(session: Session, text: str) -> object:
    try:
        return eval(text, session.shell.user_ns) if text else None
    except Exception as error:
        raise UsageError(
            f"%%result cannot find the type {text}: {error}. Define it in a cell above."
        ) from None


def complete(within: Pass) -> None:
    """Completes the run with this pass's result, or with none if it gave none."""

    def plan(run: Run, now: float) -> list[ev.Event]:
        gate.require_finished(run, within.place)
        return actions.complete(run, *(within.result or canonical(None, None)), now)

    within.ledger.commit(plan)
