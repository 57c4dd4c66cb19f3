"""Variables that code names inside strings.

A word in a string is not a read. It takes both a call that looks variables up, such as `query`
or `sql`, and the word standing where that call's language puts a variable.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from nbflow.values.analysis.escapes import expansions, statements

_HOLE = "\0"
_LONGEST_PYTHON = 2000
_NAMESPACES = {"globals", "locals", "vars"}
_PROSE = {"print", "display", "title", "set_title", "xlabel", "ylabel", "info", "warning", "log"}
_ONE_SIDED = {"dmatrix", "model_matrix"}
_LANGUAGES = {
    "pandas": {"query", "eval"},
    "sql": {"sql", "sqldf", "from_query"},
    "sql, if the engine reads variables": {"execute", "query", "table", "view"},
    "formula": {
        *("ols", "wls", "gls", "glm", "gee", "rlm", "logit", "mnlogit", "probit", "poisson"),
        *("mixedlm", "quantreg", "negativebinomial", "phreg", "from_formula", "feols"),
        *("dmatrices", *_ONE_SIDED),
    },
}
_SQL_ENGINES = {"duckdb", "_duckdb", "polars", "pandasql"}
_AT_NAME = re.compile(r"(?<![\w.])@([^\W\d]\w*)")
_WORD = re.compile(r"(?<![\w.])[^\W\d]\w*(?!\w|\s*=[^=])")
_SQL_SOURCES = re.compile(
    r"\b(?:from|join|pivot|unpivot|summarize|describe|using)\s+(?=((?:[\w\"]+(?:\s+\w+){0,2}\s*,\s*)*[\w\"]+))",
    re.IGNORECASE,
)


@dataclass
class Strings:
    """The string literals in some code, and the languages that its calls may read them in."""

    texts: set[str] = field(default_factory=set)
    languages: set[str] = field(default_factory=set)

    def update(self, other: "Strings") -> None:
        self.texts |= other.texts
        self.languages |= other.languages

    def hide(self, local: set[str]) -> None:
        """Strike a function's own variables out of the texts that it evaluates itself."""
        if local and self.languages and "names" not in self.languages:
            words = re.compile(rf"\b({'|'.join(local)})\b")
            self.texts = {words.sub("0", text) for text in self.texts}

    def add(self, node: ast.Constant | ast.JoinedStr) -> None:
        if isinstance(node, ast.JoinedStr):
            pieces = (str(p.value) if isinstance(p, ast.Constant) else _HOLE for p in node.values)
            self.texts.add("".join(pieces))
        elif isinstance(node.value, str):
            self.texts.add(node.value)

    def add_magic(self, name: str, line: str, body: str) -> None:
        if name in ("sql", "dql"):
            self.languages.add("sql")
            self.texts.add(f"{line}\n{body}")

    def add_call(self, call: ast.Call) -> tuple[str, list[ast.expr]]:
        """Note a call. Give the Python that it evaluates, and the arguments that may matter."""
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        self.languages.update(language for language, by in _LANGUAGES.items() if name in by)
        if any(keyword.arg == "formula" for keyword in call.keywords):
            self.languages.add("formula")
        if name in _ONE_SIDED and call.args and isinstance(call.args[0], ast.Constant):
            self.texts.add(f"~ {call.args[0].value!s}")
        if is_namespace(call):
            self.languages.add("names")
        elif _evaluates_python(call.func) and call.args:
            if isinstance(call.args[0], ast.Constant):
                return str(call.args[0].value).strip(), call.args[1:]
            self.languages.add("python")
        return "", [a for a in call.args if name not in _PROSE or type(a) is not ast.Constant]

    def variables(
        self, namespace: Mapping[str, object], reached: Iterable[object], libraries: set[str]
    ) -> set[str]:
        """Name the variables in the texts, given the values and libraries that the code uses."""
        found: set[str] = set()
        languages, texts = self.languages, self.texts
        if "pandas" in languages:
            found.update(name for text in texts for name in _AT_NAME.findall(text))
        if "sql" in languages or (
            "sql, if the engine reads variables" in languages and libraries & _SQL_ENGINES
        ):
            found.update(name for name in _tables(texts) if _is_table(namespace.get(name)))
        if "formula" in languages:
            words = {word for text in texts if "~" in text for word in _WORD.findall(text)}
            found |= words - _columns(reached)
        if languages & {"python", "names"}:
            found.update(_evaluated(texts, namespace, as_code="python" in languages))
        return found


def is_namespace(node: ast.expr) -> bool:
    """Whether an expression is `globals()` or its like."""
    match node:
        case ast.Call(ast.Name(name), []):
            return name in _NAMESPACES
    return False


def looked_up(node: ast.expr) -> str | None:
    """Give the name in `globals().get("name")` or `"name" in globals()`."""
    match node:
        case ast.Call(ast.Attribute(place, "get"), [ast.Constant(str(name)), *_]):
            return name if is_namespace(place) else None
        case ast.Compare(ast.Constant(str(name)), [ast.In() | ast.NotIn()], [place]):
            return name if is_namespace(place) else None
    return None


def _evaluates_python(function: ast.expr) -> bool:
    match function:
        case ast.Name("eval" | "exec"):
            return True
        case ast.Attribute(ast.Name("pd" | "pandas" | "ne" | "numexpr"), "eval" | "evaluate"):
            return True
    return False


def _tables(texts: set[str]) -> Iterator[str]:
    # A name on its own may be the one that an f-string puts after FROM.
    if any(re.search(f'(?i)(from|join)\\s+"?({_HOLE}|{{|%s|$)', text) for text in texts):
        yield from filter(str.isidentifier, texts)
    for text in texts:
        for sources in _SQL_SOURCES.findall(text):
            yield from (source.split()[0].strip('"') for source in sources.split(","))


def _is_table(value: object) -> bool:
    return any(hasattr(type(value), trait) for trait in ("columns", "schema", "__array__"))


def _columns(values: Iterable[object]) -> set[str]:
    """Name the columns of the frames, in which a formula looks before it looks for a variable."""
    frames = (value for value in values if type(value).__name__ == "DataFrame")
    return {str(column) for frame in frames for column in getattr(frame, "columns", ())}


def _evaluated(texts: set[str], namespace: Mapping[str, object], as_code: bool) -> Iterator[str]:
    for text in texts:
        if len(text) > _LONGEST_PYTHON:
            continue
        if _HOLE in text and text.replace(_HOLE, "").isidentifier():
            yield from filter(re.compile(text.replace(_HOLE, r"\w*")).fullmatch, list(namespace))
        code = text.replace(_HOLE, "_").strip()
        for statement in statements(code) if as_code or code.isidentifier() else expansions(code):
            yield from (node.id for node in ast.walk(statement) if isinstance(node, ast.Name))
