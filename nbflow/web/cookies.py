"""The two cookies: a sign-in, and the value that a form must repeat to show that it is ours."""

import hashlib
import hmac
import secrets
from typing import Literal

from fastapi import HTTPException, Request, Response
from starlette.datastructures import FormData

from nbflow.web.site import site_of

Kind = Literal["sign-in", "csrf"]


def _name(request: Request, kind: Kind) -> str:
    """A browser shares cookies among a host's ports, where each may serve another journal."""
    journal = hashlib.sha256(bytes(site_of(request).journal.folder)).hexdigest()[:6]
    return f"nbflow-{kind}-{journal}"


def get(request: Request, kind: Kind) -> str:
    return request.cookies.get(_name(request, kind), "")


def put(request: Request, response: Response, kind: Kind, value: str) -> None:
    """An empty value removes it."""
    site = site_of(request)
    response.set_cookie(
        _name(request, kind),
        value,
        max_age=int(site.stay_signed_in) if value else 0,
        path=site.base or "/",
        secure=(site.settings.url or "").startswith("https:"),
        httponly=True,
        samesite="lax",  # "strict" would sign out whoever comes by a link in a message
    )


def csrf(request: Request) -> str:
    return get(request, "csrf") or secrets.token_hex(16)


async def checked_form(request: Request) -> FormData:
    form = await request.form(max_files=0)
    expected = get(request, "csrf")
    if not (expected and hmac.compare_digest(expected.encode(), str(form.get("csrf")).encode())):
        raise HTTPException(403, "This form is out of date. Go back, reload it and try again.")
    return form
