"""What an effect said to models, tools and coding agents, and what they answered."""

from collections.abc import Iterator

from nbflow.core.state import Task
from nbflow.core.words import printable
from nbflow.engine.ledger import Ledger
from nbflow.journal import Journal


def lines(journal: Journal, run_id: str, effect: str) -> list[tuple[str, str]]:
    """Roles and their plain texts, over all attempts. Whoever draws them must escape them."""
    task = Ledger.open(journal, run_id).run.tasks.get(effect)
    return of_task(task) if task else []


def of_task(task: Task) -> list[tuple[str, str]]:
    return [(role, printable(text)) for role, text in _said(task)]


def _said(task: Task) -> Iterator[tuple[str, str]]:
    for attempt in task.attempts:
        for each in (attempt.settled and attempt.settled.exchanges) or ():
            yield from each.lines
            if each.model:
                yield "usage", f"{each.model}: {each.input_tokens} in, {each.output_tokens} out"
