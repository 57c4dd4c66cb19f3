"""The ids of effects.

    load                    a cell
    batch/refund[17]        a call with a key, in the flow cell "batch"
    batch/refund:9f3a…#2    the second call with these arguments and no key

In a function workflow, and in the workflow cell, a call's id has no cell before it.
"""

import re

ARGUMENT = "argument "  # begins the label of a call's argument in a fingerprint

_SUFFIX = re.compile(r"[\[:]")


def group(effect: str) -> str:
    """What all calls of one function in one cell have in common."""
    found = _SUFFIX.search(effect)
    return effect[: found.start()] if found else effect


def is_call(effect: str) -> bool:
    return group(effect) != effect


def is_keyed(effect: str) -> bool:
    return effect.endswith("]")


def cell(effect: str) -> str:
    return group(effect).rpartition("/")[0] if is_call(effect) else effect


def name(effect: str) -> str:
    return group(effect).rpartition("/")[2]


def regrouped(effect: str, into: str) -> str:
    return into + effect[len(group(effect)) :]


def label(effect: str) -> str:
    """A call as people know it: its name, and its key if it has one."""
    return regrouped(effect, name(effect)) if is_keyed(effect) else name(effect)


def aliases(effect: str) -> set[str]:
    """The shorter ways to name it in a command."""
    return {label(effect), name(effect), group(effect), cell(effect)} - {""}
