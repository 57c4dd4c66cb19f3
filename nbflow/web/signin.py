"""Signing in with a personal token, and out again."""

import re
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData

from nbflow.control import tokens
from nbflow.web import cookies
from nbflow.web.rendering import page
from nbflow.web.site import TheJournal, site_of

Posted = Annotated[FormData, Depends(cookies.checked_form)]

router = APIRouter(include_in_schema=False)

_PAGE = re.compile(r"/runs|/(requests|runs)/\w[\w.-]*")


def redirect(request: Request, path: str) -> Response:
    return RedirectResponse(site_of(request).base + quote(path), 303)


def _target(path: str) -> str:
    """Only a page of ours, so that a link cannot lead anyone off the site."""
    found = _PAGE.match(path)
    return found[0] if found else "/"


@router.get("/sign-in")
def form(request: Request, next: str = "/", unsent: bool = False) -> Response:
    if hasattr(request.state, "person"):
        return redirect(request, _target(next))
    return page(request, "sign-in", next=_target(next), unsent=unsent, refused=False)


@router.post("/sign-in")
def sign_in(request: Request, journal: TheJournal, posted: Posted) -> Response:
    target = _target(str(posted.get("next", "")))
    token = tokens.owner(journal, str(posted.get("token", "")).strip())
    if token is None:
        return page(request, "sign-in", 403, next=target, unsent=False, refused=True)
    response = redirect(request, target)
    secret = tokens.sign_in(journal, token, site_of(request).stay_signed_in)
    cookies.put(request, response, "sign-in", secret)
    return response


@router.post("/sign-out")
def sign_out(request: Request, journal: TheJournal, posted: Posted) -> Response:
    tokens.sign_out(journal, cookies.get(request, "sign-in"))
    response = redirect(request, "/sign-in")
    cookies.put(request, response, "sign-in", "")
    return response
