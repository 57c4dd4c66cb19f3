"""Draws a plan as a Mermaid flowchart."""

import re
from collections.abc import Iterator

from nbflow.core.words import listed, printable, span
from nbflow.runner.static.plan import Call, Node, Plan

_SHAPES = {"input": "[/%s/]", "approval": "{{%s}}", "flow": "[[%s]]", "result": "([%s])"}


def mermaid(plan: Plan) -> str:
    # Ids are numbered, since a name may be one of Mermaid's keywords.
    every = [each.id for each in plan.inputs] + [each.id for each in plan.nodes]
    ids = {name: f"n{number}" for number, name in enumerate(every, 1)}
    lines = []
    for each in plan.inputs:
        text = f"{each.name}: {each.type}" + (f" = {each.default}" if each.default else "")
        lines.append(_box(ids[each.id], "input", [text, "key" if each.key else ""]))
    for node in plan.nodes:
        here = ids[node.id]
        lines.append(_box(here, node.kind, _captions(node)))
        lines += _effects(here, node.effects)
        for origin, names in node.needs.items():
            lines.append(f"{ids[origin]} -->|{_label([listed(names, 4)])}| {here}")
        # The earlier gates lead to the last one.
        lines += [f"{ids[gate]} ==>|gate| {here}" for gate in node.gates[-1:]]
    return "\n    ".join(["flowchart TD", *lines])


def _captions(node: Node) -> list[str]:
    return [
        f"{node.kind} {node.name or node.type or ''}".strip() + (" (pure)" if node.pure else ""),
        node.title or "",
        f"if {node.condition}" if node.condition else "",
        f"timeout {span(node.timeout)}" if node.timeout else "",
        f"retries {node.retries}" if node.retries else "",
    ]


def _effects(parent: str, calls: list[Call]) -> Iterator[str]:
    for number, call in enumerate(calls, 1):
        here = f"{parent}_{number}"
        captions = [f"{call.kind} {call.name or ''}".strip(), "repeated" if call.repeated else ""]
        yield _box(here, call.kind, [*captions, *(f"if {test}" for test in call.conditions)])
        yield f"{parent} -.-> {here}"
        yield from _effects(here, call.effects)


def _box(name: str, kind: str, captions: list[str]) -> str:
    return name + _SHAPES.get(kind, "[%s]") % _label(captions)


def _label(captions: list[str]) -> str:
    """Spells as entities all that Mermaid could take for syntax, HTML, Markdown or an icon."""
    special = r"[^\w ,.?=()-]|(?<![^\W_])_|_(?![^\W_])"
    texts = (printable(caption, lines=False) for caption in captions if caption)
    escaped = (re.sub(special, lambda found: f"#{ord(found[0])};", text) for text in texts)
    return f'"{"<br>".join(escaped)}"'
