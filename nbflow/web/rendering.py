"""Pages from templates. Whatever is put into one is escaped, and its control codes spelled out."""

import json
import time
from datetime import datetime
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nbflow.core import words
from nbflow.engine import clock
from nbflow.web import cookies
from nbflow.web.paths import pathless
from nbflow.web.site import site_of


def _finalize(value: object) -> object:
    return value if isinstance(value, Markup) else words.printable(str(value))


def _moment(at: float | datetime) -> str:
    """With the zone, since the reader may be in another than the server."""
    at = at.timestamp() if isinstance(at, datetime) else at
    return f"{words.when(at)} {time.strftime('%Z', time.localtime(at))}"


def _relative(at: float | datetime) -> str:
    left = (at.timestamp() if isinstance(at, datetime) else at) - clock.now()
    if left > 0:
        return f"in {words.span(left)}"
    return "just now" if left > -120 else f"{words.span(-left)} ago"


def _readable(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


templates = Environment(
    loader=PackageLoader("nbflow.web"),
    autoescape=True,
    finalize=_finalize,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters.update(
    moment=_moment, relative=_relative, readable=_readable, pathless=pathless, listed=words.listed
)


def path_of(request: Request) -> str:
    return str(request.scope["path"])


def is_api(request: Request) -> bool:
    return path_of(request).startswith("/api/")


def page(request: Request, name: str, status: int = 200, **shown: Any) -> HTMLResponse:
    csrf, person = cookies.csrf(request), getattr(request.state, "person", None)
    common = {"base": site_of(request).base, "path": path_of(request), "person": person}
    text = templates.get_template(f"{name}.html").render(common | shown, csrf=csrf)
    response = HTMLResponse(text, status)
    cookies.put(request, response, "csrf", csrf)
    return response
