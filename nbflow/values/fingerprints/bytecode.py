"""Digests of compiled code: they hold for one Python version, but need no source."""

import dis
from bisect import bisect_left
from collections.abc import Iterator
from types import CodeType

from nbflow.values.fingerprints.syntax import text_digest

# These vary with layout, or with whether a statement was compiled alone or in its file.
_PADDING = {"NOP", "EXTENDED_ARG", "PUSH_NULL", "NOT_TAKEN"}
_SYNONYMS = {"LOAD_METHOD": "LOAD_ATTR"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


def bytecode_digest(code: CodeType, *, nested: bool = True) -> str:
    """Digest what code does, wherever it stands, with or without the definitions in it."""
    bytecode = dis.Bytecode(code)
    steps = [step for step in bytecode if step.opname not in _PADDING]
    offsets = [step.offset for step in steps]
    parts = [repr((code.co_argcount, code.co_kwonlyargcount, code.co_varnames))]
    for step in steps:
        argument = bisect_left(offsets, step.argval) if step.opcode in _JUMPS else step.argval
        parts += _SYNONYMS.get(step.opname, step.opname), _argument(argument, nested)
    for entry in vars(bytecode)["exception_entries"]:
        parts += (str(bisect_left(offsets, offset)) for offset in entry[:3])
    return text_digest(*parts)


def code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield the code and all that is defined in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def global_names(code: CodeType) -> set[str]:
    """Name the globals that code may load."""
    steps = (step for inner in code_objects(code) for step in dis.get_instructions(inner))
    return {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}


def _argument(value: object, nested: bool) -> str:
    if isinstance(value, CodeType):
        return bytecode_digest(value) if nested else value.co_name
    if isinstance(value, frozenset):
        return repr(sorted(map(ascii, value)))
    return ascii(value)
