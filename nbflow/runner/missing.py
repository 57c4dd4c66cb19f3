"""How a run says that the code which would go on with it is not there."""

from nbflow.core import actions
from nbflow.core import events as ev
from nbflow.core.rows import RunRow
from nbflow.core.state import Run
from nbflow.core.words import printable
from nbflow.engine.ledger import Ledger


def flag(ledger: Ledger, problem: str) -> None:
    """The next pass that finds its definition clears this."""
    message = f"{_opening(ledger.run.id)}{printable(problem).rstrip('.')}."

    def plan(run: Run, now: float) -> list[ev.Event]:
        if run.completed or (run.stop and run.stop.effect):  # a step's question must not be lost
            return []
        return actions.flag(run, ev.Stopped(at=now, reason="missing", message=message))

    ledger.commit(plan)


def flagged(row: RunRow) -> bool:
    return row.status == "attention" and (row.error or "").startswith(_opening(row.run))


def _opening(run: str) -> str:
    return f"Run {run} cannot go on from its definition: "
