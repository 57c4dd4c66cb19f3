"""A notebook's workflow as data."""

import ast
from dataclasses import dataclass

from nbflow.cells.notebook import Notebook
from nbflow.runner.static import structure
from nbflow.runner.static.facts import Effect, argument
from nbflow.runner.static.survey import Visit, survey


@dataclass
class Input:
    id: str
    name: str
    type: str
    default: str | None  # as source; None if it has to be given
    key: bool


@dataclass
class Call:
    kind: str
    name: str | None
    cell: int
    line: int
    pure: bool
    conditions: list[str]
    repeated: bool
    effects: list["Call"]


@dataclass
class Node:
    id: str
    kind: str
    name: str
    cell: int
    pure: bool
    retries: int
    timeout: float | None
    condition: str | None
    title: str | None
    type: str | None
    effects: list[Call]
    writes: list[str]
    needs: dict[str, list[str]]  # for each input or node, the variables that carry its data
    gates: list[str]


@dataclass
class Plan:
    workflow: str
    version: str
    inputs: list[Input]
    nodes: list[Node]


def plan(notebook: Notebook) -> Plan:
    found = survey(notebook)
    for finding in (each for visit in found.visits for each in visit.parsed.findings):
        raise structure.refusal(notebook, finding)
    structure.require_runnable(notebook)
    visits = [visit for visit in found.visits if visit.magic]
    inputs: dict[str, Input] = {}
    nodes: list[Node] = []
    gates: list[str] = []
    for visit in visits:
        inputs |= {name: _input(visit, name) for name in visit.parsed.inputs}
        if visit.magic != "workflow" or visit.effects or visit.writes:
            nodes.append(_node(visit, gates))
        if visit.magic == "approval" or _asks(visit.effects):
            gates = [*gates, visit.id]
    return Plan(visits[0].name, visits[0].parsed.options.version, list(inputs.values()), nodes)


def _asks(effects: list[Effect]) -> bool:
    return any(effect.kind == "approval" or _asks(effect.effects) for effect in effects)


def _input(visit: Visit, name: str) -> Input:
    node, keys = visit.parsed.inputs[name], visit.parsed.options.key
    kind = ast.unparse(node.annotation)
    return Input(f"input:{name}", name, kind, _default(node.value), not keys or name in keys)


def _default(node: ast.expr | None) -> str | None:
    if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "Field":
        if factory := argument(node, "default_factory"):
            return ast.unparse(ast.Call(factory, [], []))
        node = argument(node, "default", 0)
    return None if node is None or getattr(node, "value", None) is ... else ast.unparse(node)


def _node(visit: Visit, gates: list[str]) -> Node:
    options = vars(visit.parsed.options)
    needs: dict[str, list[str]] = {}
    for name, value in sorted(visit.reads.items()):
        for origin in value.origins:
            needs.setdefault(origin, []).append(name)
    return Node(
        id=visit.id,
        kind="flow" if visit.magic == "workflow" else str(visit.magic),
        name=visit.name,
        cell=visit.parsed.cell.number,
        pure=visit.pure,
        retries=options.get("retries", 0),
        timeout=options.get("timeout"),
        condition=options.get("condition"),
        title=options["title"][2:-1] if "title" in options else None,
        type=options.get("type"),
        effects=_calls(visit.effects),
        writes=visit.writes,
        needs=dict(sorted(needs.items())),
        gates=[] if visit.pure else gates,
    )


def _calls(effects: list[Effect]) -> list[Call]:
    return [
        Call(e.kind, e.name, e.cell, e.line, e.pure, e.conditions, e.repeated, _calls(e.effects))
        for e in effects
    ]
