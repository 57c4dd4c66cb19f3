"""The Python inside magics and shell escapes, which IPython turns into calls with strings."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from string import Formatter

_RUN_PYTHON = {"time", "timeit", "prun", "memit", "capture", "debug"}
_OPTIONS = re.compile(r"^(?:\s*(?:-[nrplsTD] ?[^\s-]\S*|--?[a-zA-Z][\w-]*)(?=\s|$))*\s*")
_DOLLAR = re.compile(r"(?<!\$)\$([A-Za-z_][\w.]*)")
_OUTPUT = re.compile(r"--(?:out|err|proc)[ =](\w+)")


def escape(call: ast.AST) -> tuple[str, str, str] | None:
    """Give the name, line and body of the magic that a call stands for. `!` names the shell."""
    match call:
        case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), arguments):
            texts = [str(a.value) for a in arguments if isinstance(a, ast.Constant)]
            if method in ("system", "getoutput") and len(texts) == 1:
                return "!", texts[0], ""
            if method in ("run_line_magic", "run_cell_magic") and len(texts) > 1:
                return texts[0], texts[1], "".join(texts[2:])
    return None


def python_in(name: str, line: str, body: str) -> list[ast.stmt]:
    """Give statements that read and bind what a magic does."""
    if name == "capture":
        return statements(body) + _assignments(re.findall(r"(?<!\S)\w+", line))
    if name in _RUN_PYTHON:
        return statements(_OPTIONS.sub("", line)) + statements(body)
    return expansions(line) + _assignments(_OUTPUT.findall(line) if body else [])


def unwrapped(tree: ast.Module) -> ast.Module:
    """Open up a cell magic whose body is Python, so that its comments and layout don't count."""
    match tree.body:
        case [ast.Expr(call)] if (magic := escape(call)) and magic[0] in _RUN_PYTHON:
            if body := unwrapped(ast.Module(statements(magic[2]), [])).body:
                return ast.Module([ast.Expr(ast.Name(f"%%{magic[0]} {magic[1]}")), *body], [])
    return tree


def expansions(line: str) -> list[ast.stmt]:
    """Give the expressions that `{x}` and `$x` stand for."""
    return [statement for field in _fields(line) for statement in statements(field)]


def statements(text: str) -> list[ast.stmt]:
    """Parse text that may be Python, and give nothing if it is not."""
    from IPython.core.inputtransformer2 import TransformerManager  # slow, and only for cells

    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(TransformerManager().transform_cell(text)).body
    except (SyntaxError, ValueError, RuntimeError):
        return []


def _fields(line: str) -> Iterator[str]:
    yield from (name.rstrip(".") for name in _DOLLAR.findall(line))
    with suppress(ValueError):
        for _, field, spec, _ in Formatter().parse(line):
            if field:
                # The colon in {xs[:2]} is a slice's, and the one in {x:.2f} a format's.
                yield f"{field}:{spec}" if field.count("[") > field.count("]") else field


def _assignments(names: list[str]) -> list[ast.stmt]:
    return [statement for name in names for statement in statements(f"{name} = None")]
