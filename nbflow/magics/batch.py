"""What `nbflow run` says at a stop, said from the kernel when another runner is in charge."""

from nbflow.cells import frontend
from nbflow.cells.session import Session
from nbflow.control import ci, reports
from nbflow.core.errors import Suspended


def explain(session: Session, stop: BaseException) -> None:
    if session.launch or session.current is None or not frontend.in_batch(session.shell):
        return
    report = reports.report(session.current.ledger)
    ci.summarise(report)
    if isinstance(stop, Suspended):  # a runner logs the exception, and none of the cards
        ways = [f"{way.label}: {way.command}" for way in report.advice[:-1]]
        keep = ci.keep_the_journal(report)
        stop.args = ("\n".join([str(stop), *ways, "Then run the same command again.", keep or ""]),)
