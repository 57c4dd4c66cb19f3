"""An approval's outputs as HTML that can neither run, load nor submit anything."""

import base64
import json
import re
from typing import Any

import nh3
from markdown import markdown  # type: ignore[import-untyped, unused-ignore]
from markupsafe import Markup

from nbflow.control import reports
from nbflow.core.words import printable, uncoloured
from nbflow.engine.ledger import Ledger
from nbflow.values.shown import Output, latest
from nbflow.web.paths import pathless

# For the page that keeps the evidence's own styles. It has no origin, and nothing else is on it.
SANDBOX = (
    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
)

_IMAGES = ("image/svg+xml", "image/png", "image/jpeg", "image/gif", "image/webp")
_ACTIVE = re.compile(r"<(script|iframe|object|embed|canvas|svg|video|audio)\b", re.IGNORECASE)
_PARTLY = Markup(
    '<p class="omitted">This output has interactive parts, which only the notebook can show.</p>'
)


def of(ledger: Ledger, request: str) -> list[Output]:
    outputs = reports.outputs(ledger, ledger.run.requests[request])
    return [Output(o.kind, pathless(o.text)) if o.kind == "stderr" else o for o in outputs]


def as_text(outputs: list[Output]) -> str:
    def one(output: Output) -> str:
        return _source(output.data.get("text/markdown") or output.data.get("text/plain")) + "\n"

    return uncoloured("".join(output.text or one(output) for output in latest(outputs)))


def blocks(outputs: list[Output], *, styled: bool = False) -> list[Markup]:
    """`styled` keeps CSS, which could cover the form, so it is only for the sandboxed page."""
    return [block for output in latest(outputs) if (block := _block(output, styled))]


def _block(output: Output, styled: bool) -> Markup:
    data = output.data
    if not data:
        return _text(output.text)
    markup = _source(data.get("text/html")) or markdown(
        _source(data.get("text/markdown")), extensions=["tables", "fenced_code"]
    )
    image = next((_image(kind, data) for kind in _IMAGES if kind in data), None)
    active = bool(_ACTIVE.search(markup)) or any("vnd." in k or "script" in k for k in data)
    if image and (active or not markup):
        return image
    clean, note = _clean(markup, styled), _PARTLY if active else Markup()
    if clean.striptags() or "data:image/" in clean:
        return clean + note
    plain = data.get("application/json") or data.get("text/latex") or data.get("text/plain")
    return _text(_source(plain)) + note


def _source(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2) if value else ""


def _text(text: str) -> Markup:
    text = printable(uncoloured(text).replace("\r\n", "\n")).rstrip()
    return Markup("<pre>{}</pre>").format(text) if text else Markup()


def _image(kind: str, data: dict[str, Any]) -> Markup:
    """An SVG's scripts do not run in an `img`."""
    source = _source(data[kind])
    encoded = base64.b64encode(source.encode()).decode() if "svg" in kind else source.strip()
    return Markup('<img src="data:{};base64,{}" alt="Figure">').format(kind, encoded)


def _clean(markup: str, styled: bool) -> Markup:
    return Markup(
        nh3.clean(
            printable(markup.replace("\r\n", "\n")),
            tags=nh3.ALLOWED_TAGS | {"tfoot"} | ({"style"} if styled else set()),
            clean_content_tags={"script"} if styled else {"script", "style"},
            attributes=nh3.ALLOWED_ATTRIBUTES
            | {"*": {"class", "id", "style"} if styled else set()},
            attribute_filter=_attribute,
            url_schemes={"http", "https", "mailto", "data"},
        )
    )


def _attribute(tag: str, name: str, value: str) -> str | None:
    allowed = {"src": ("data:image/",), "href": ("http://", "https://", "mailto:")}
    return value if value.startswith(allowed.get(name, "")) else None
