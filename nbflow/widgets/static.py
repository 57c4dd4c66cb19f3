"""The HTML and text of banners, footers and cards. They need no kernel to be read."""

import json
from functools import cache
from html import escape
from pathlib import Path

from nbflow.cells.step import Footer
from nbflow.control.models import Advice, Question, Request, RunInfo
from nbflow.core.words import listed, printable, span, when
from nbflow.engine import clock

Bundle = dict[str, str]

_NO_MATH = "tex2jax_ignore mathjax_ignore"  # or "$5 and $6" would be typeset as a formula

_STATES = {
    "waiting": ("Waiting for approval", ""),
    "approved": ("Approved", "good"),
    "rejected": ("Rejected", "bad"),
    "timed_out": ("Expired", "off"),
    "cancelled": ("Cancelled", "off"),
    "void": ("Void", "off"),
}

_KINDS = {"sleep": "Sleeping", "event": "Waiting for an event", "child": "Waiting for a child run"}


@cache
def _style() -> str:
    return f"<style>{Path(__file__).with_name('nbflow.css').read_text()}</style>"


def _bundle(markup: str, lines: list[str]) -> Bundle:
    return {"text/html": markup, "text/plain": printable("\n".join(filter(None, lines)))}


def _div(kind: str, text: str) -> str:
    return f'<div class="nbflow-{kind} {_NO_MATH}">{escape(printable(text))}</div>' if text else ""


def _line(name: str, rest: str) -> str:
    text = f"<b>{escape(name)}</b> {escape(printable(rest))}"
    return f'<div class="nbflow-line {_NO_MATH}">{text}</div>'


def _others(others: list[RunInfo]) -> str:
    named = (f"{run.run} ({', '.join(filter(None, [_inputs(run), run.status]))})" for run in others)
    return f"Other recent runs: {listed(named)}" if others else ""


def _inputs(run: RunInfo) -> str:
    values = {name: json.dumps(value, ensure_ascii=False) for name, value in run.inputs.items()}
    return ", ".join(f"{k}={v if len(v) <= 40 else v[:39] + '…'}" for k, v in values.items())


def banner(run: RunInfo, others: list[RunInfo], journal: str, new: bool) -> Bundle:
    age = "new run" if new else f"{run.status}, started {span(run.age)} ago"
    facts = " · ".join(
        filter(None, ["dry run" * run.dry_run, _inputs(run), age, f"journal {journal}"])
    )
    markup = _style() + _line(run.run, f"· {facts}") + _div("line", _others(others))
    return _bundle(markup, [f"{run.run} · {facts}", _others(others)])


def footer(step: Footer) -> Bundle:
    took = "" if step.seconds is None else f" in {span(step.seconds)}"
    what = {
        "ran": f"ran {when(step.at)}{took}",
        "replayed": f"replayed · ran {when(step.at)}{took}",
        "skipped": "skipped, because its condition is false",
        "left out": "skipped in this dry run",
    }[step.how]
    return line(step.name, " · ".join([what, *step.notes]))


def line(name: str, text: str) -> Bundle:
    return _bundle(_line(name, text), [f"{name} {text}"])


def _card(tone: str, parts: list[str], lines: list[str], advice: list[Advice]) -> Bundle:
    commands = "".join(
        f"<div>{escape(way.label)}: <code>{escape(way.command)}</code></div>" for way in advice
    )
    if commands:
        parts = [*parts, f'<div class="nbflow-muted nbflow-advice">{commands}</div>']
    markup = f'{_style()}<div class="nbflow-card nbflow-{tone}">{"".join(parts)}</div>'
    return _bundle(markup, [*lines, *(f"{way.label}: {way.command}" for way in advice)])


def tone(request: Request) -> str:
    return _STATES[request.state][1]


def approval(request: Request, others: list[RunInfo]) -> Bundle:
    if request.state == "skipped":
        return line(request.name, "skipped, because its condition is false")
    kind = _STATES[request.state][0] if request.kind == "approval" else _KINDS[request.kind]
    facts = f"{request.name} · run {request.run} · asked {when(request.requested_at)}"
    if request.state == "waiting" and request.deadline:
        verb, left = "due" if request.kind == "sleep" else "expires", request.deadline - clock.now()
        facts += f" · {verb} {when(request.deadline)}, in {span(left)}"
    outcome = f"This request {request.outcome}." if request.outcome else ""
    comment = f"“{request.comment}”" if request.comment else ""
    rows = [("kind", kind), ("title", request.title), ("text", outcome), ("text", comment)]
    if request.why and request.state == "waiting":
        rows.append(("text", f"Asked again, because {request.why}. The earlier request is void."))
    rows += [("text", problem) for problem in request.problems]
    rows += [("muted", facts), ("muted", _others(others) if request.state == "waiting" else "")]
    parts = [_div(*row) for row in rows]
    return _card(tone(request), parts, [text for _, text in rows], request.advice)


def attention(question: Question, *, detail: bool = True) -> Bundle:
    failed = question.reason == "failed"
    kind = "Failed" if failed else "Needs your decision"
    shown = question.detail if detail else ""
    parts = [_div("kind", kind), _div("text", question.message)]
    if shown:
        parts.append(f"<pre>{escape(printable(shown)) if failed else _diff(shown)}</pre>")
    lines = [kind, question.message, shown]
    return _card("bad" if failed else "warn", parts, lines, question.advice)


def _diff(text: str) -> str:
    def row(line: str) -> str:
        tag = {"+": "ins", "-": "del"}.get(line[:1])
        return f"<{tag}>{escape(line)}</{tag}>" if tag else f"{escape(line)}\n"

    return "".join(map(row, printable(text).splitlines()))


def notice(kind: str, text: str) -> Bundle:
    return _card("off", [_div("kind", kind), _div("text", text)], [text], [])


def completion(run: str, result: str, digest: str) -> Bundle:
    shown = "" if result == "null" else result
    parts = [_div("kind", "Completed"), _div("muted", f"run {run} · {digest}")]
    if shown:
        parts.insert(1, f"<pre>{escape(printable(shown))}</pre>")
    return _card("good", parts, [f"Run {run} completed.", shown, digest], [])
