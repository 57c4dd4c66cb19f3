"""One function for each command. Each returns its exit code, or None for 0."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from nbflow.cli import terminal
from nbflow.control import advice, commands, inbox, reports, upkeep
from nbflow.control.models import Model, Report
from nbflow.core import identity
from nbflow.core.words import printable, quoted, span, when
from nbflow.engine.ledger import Ledger
from nbflow.journal import Journal, locate, open_journal

_PAGE = 50


def execute(args: Namespace) -> int:
    if args.command in ("check", "plan"):  # they need no journal
        from nbflow.cli import checking

        return checking.check(args) if args.command == "check" else checking.plan(args)
    start = Path(args.notebook).absolute().parent if args.command == "run" else Path()
    return _COMMANDS[args.command](open_journal(locate(args.journal, start)), args) or 0


def _report(journal: Journal, args: Namespace, report: Report) -> None:
    if args.json:
        terminal.emit(report.model_dump())
    else:
        evidence = {w.id: reports.evidence(journal, w.id) for w in report.waits[:5]}
        terminal.report(report, evidence)


def _list(
    args: Namespace, items: Sequence[Model], empty: str, **columns: Callable[[Any], Any]
) -> None:
    if args.json:
        terminal.emit([item.model_dump() for item in items])
    elif items:
        rows = ([cell(item) for cell in columns.values()] for item in items)
        terminal.table([name.upper() for name in columns], rows)
    else:
        terminal.say(empty)


def _advance(journal: Journal, args: Namespace) -> int:
    from nbflow.cli import advancing

    outcome = advancing.advance(journal, args)
    if outcome.traceback:
        print(printable(outcome.traceback), file=sys.stderr)
    if outcome.code == 2:
        print(printable(outcome.report.error or ""), file=sys.stderr)
    if outcome.code != 2 or args.json:
        _report(journal, args, outcome.report)
    return outcome.code


def _worker(journal: Journal, args: Namespace) -> None:
    from nbflow.cli import working

    working.work(journal, args)


def _inbox(journal: Journal, args: Namespace) -> None:
    wanted = inbox.Filter(workflow=args.workflow, priority=args.priority, tag=args.tag)
    page = inbox.page(journal, wanted, limit=args.limit or (None if args.json else _PAGE))
    _list(
        args,
        page.items,
        f"Nothing is waiting in {journal.location}.",
        request=lambda wait: wait.id,
        name=lambda wait: wait.name,
        asked=lambda wait: when(wait.requested_at),
        expires=lambda wait: wait.deadline and when(wait.deadline),
        title=lambda wait: f"[{wait.priority}] {wait.title}" if wait.priority else wait.title,
    )
    if not args.json and (more := page.total - len(page.items)):
        terminal.say(f"{more:,} more. Filter them, or raise --limit.")


def _answer(journal: Journal, args: Namespace) -> None:
    request = commands.answer(
        journal, args.request, args.command, args.comment, typed=dict(args.set)
    )
    if args.json:
        terminal.emit(request.model_dump(exclude={"advice"}))
        return
    so_far = f"has {len(request.approved_by)} of the {request.quorum} approvals that it needs"
    terminal.say(f"{request.title}\nRequest {request.id} {request.outcome or so_far}.")
    if request.state == "approved":
        terminal.advise([advice.go_on(journal, Ledger.open(journal, request.run).run)])


def _send(journal: Journal, args: Namespace) -> None:
    delivery = commands.send(journal, args.event, args.correlate, args.data, args.id)
    if args.json:
        terminal.emit(delivery.model_dump())
    elif delivery.requests:
        terminal.say(f"Event {delivery.id} was delivered to {delivery.requests[0]}.")
        run = identity.run_of(delivery.requests[0])
        terminal.advise([advice.go_on(journal, Ledger.open(journal, run).run)])
    else:
        terminal.say(f"Event {delivery.id} is stored. No open wait took it just now.")
        if waits := inbox.page(journal, inbox.Filter(kind="event"), limit=20).items:
            terminal.say(f"Runs are waiting for {quoted(dict.fromkeys(w.title for w in waits))}.")


def _effects(journal: Journal, args: Namespace) -> None:
    _list(
        args,
        reports.effects(journal, args.run),
        "The run has no effects yet.",
        effect=lambda effect: effect.name,
        kind=lambda effect: effect.kind,
        state=lambda effect: effect.state,
        attempts=lambda effect: effect.attempts or None,
        loop=lambda effect: effect.loops,
    )


def _attempts(journal: Journal, args: Namespace) -> None:
    _list(
        args,
        reports.attempts(journal, args.run),
        "The run has no attempts yet.",
        effect=lambda each: each.name,
        attempt=lambda each: each.attempt,
        state=lambda each: each.state,
        started=lambda each: when(each.started_at.timestamp()),
        took=lambda each: each.ended_at and span((each.ended_at - each.started_at).total_seconds()),
        error=lambda each: each.error_type and f"{each.error_type}: {each.error_message}",
    )


def _runs(journal: Journal, args: Namespace) -> None:
    _list(
        args,
        reports.runs(journal, args.workflow, args.limit),
        f"There are no runs in {journal.location}.",
        run=lambda run: run.run,
        status=lambda run: run.status,
        started=lambda run: f"{span(run.age)} ago",
        inputs=lambda run: json.dumps(run.inputs, ensure_ascii=False),
    )


def _log(journal: Journal, args: Namespace) -> None:
    entries = reports.log(journal, args.run)
    if args.json:
        terminal.emit(entries)
        return
    told = ("effect", "request", "ending", "state", "action", "by", "comment", "title", "message")
    rows = (
        (e["seq"], e["at"], e["type"], " ".join(str(e[f]) for f in (*told, "result") if f in e))
        for e in entries
    )
    terminal.table(["SEQ", "TIME", "EVENT", ""], rows)


def _sql(journal: Journal, args: Namespace) -> None:
    columns, rows = reports.sql(journal, args.query)
    if args.json:
        terminal.emit([dict(zip(columns, row, strict=True)) for row in rows])
    else:
        terminal.table(columns, rows)


def _result(journal: Journal, args: Namespace) -> None:
    text = reports.result(journal, args.run)
    if sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        terminal.say(text)
    else:  # byte for byte, so that it can be checked against its digest
        sys.stdout.buffer.write(text.encode() + b"\n")


def _prune(journal: Journal, args: Namespace) -> None:
    pruned = upkeep.prune(journal, args.runs, args.older_than)
    if args.json:
        terminal.emit(pruned.model_dump())
        return
    terminal.say(f"Runs pruned: {len(pruned.runs)}. Freed: {pruned.bytes / 1e6:,.1f} MB.")
    if not args.runs and args.older_than:
        terminal.say(
            f"Runs that ended in the last {span(args.older_than)} keep their values. "
            "To prune them too, name them or add --older-than 0s."
        )


def _verify(journal: Journal, args: Namespace) -> int:
    damage = upkeep.verify(journal, args.runs)
    _list(
        args,
        damage,
        "Every stored value is intact.",
        run=lambda item: item.run,
        step=lambda item: item.step,
        variable=lambda item: item.variable,
        problem=lambda item: item.problem,
    )
    return 1 if damage else 0


def _from(module: str, name: str) -> Callable[[Journal, Namespace], int | None]:
    """A command whose module is imported only when it is used."""
    return lambda *given: getattr(import_module(f"nbflow.cli.{module}"), name)(*given)


_COMMANDS: dict[str, Callable[[Journal, Namespace], int | None]] = {
    "run": _advance,
    "resume": _advance,
    "worker": _worker,
    "inbox": _inbox,
    "approve": _answer,
    "reject": _answer,
    "redo": lambda j, a: _report(j, a, commands.redo(j, a.run, a.name)),
    "keep": lambda j, a: _report(j, a, commands.keep(j, a.run, a.name)),
    "fork": lambda j, a: _report(j, a, commands.new_run(j, a.run, reuse_before=a.name)),
    "cancel": lambda j, a: _report(j, a, commands.cancel(j, a.run, a.name)),
    "runs": _runs,
    "status": lambda j, a: _report(j, a, reports.status(j, a.run)),
    "result": _result,
    "log": _log,
    "effects": _effects,
    "attempts": _attempts,
    "send": _send,
    "sql": _sql,
    "prune": _prune,
    "verify": _verify,
    "export": _from("archives", "export"),
    "import": _from("archives", "take_in"),
    "serve": _from("serving", "serve"),
    "token": _from("serving", "token"),
}
