"""What every request passes before it meets a route, so that no route can forget a check."""

from ipaddress import ip_address
from urllib.parse import urlencode, urlsplit

from fastapi import HTTPException, Request
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nbflow.journal import who
from nbflow.web import errors, people
from nbflow.web.rendering import is_api, path_of
from nbflow.web.site import site_of

MAX_BODY = 2 << 20

_PUBLIC = ("/sign-in", "/style.css")
_TOO_LARGE = f"The request is over {MAX_BODY >> 20} MiB. Send a path or an id instead."
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, receive, send = Request(scope), _limited(receive), _with_headers(send)
        scope["path"] = _without_base(request)
        try:
            _check(request)
        except HTTPException as refusal:
            return await errors.respond(request, refusal)(scope, receive, send)
        person = await run_in_threadpool(people.identify, request, by_cookie=not is_api(request))
        if person:
            request.state.person = person
            with who.acting_as(person.name, person.tenant):
                return await self._app(scope, receive, send)
        app = self._app if path_of(request) in _PUBLIC else _turned_away(request)
        await app(scope, receive, send)


def _without_base(request: Request) -> str:
    """A proxy may or may not have removed it."""
    path, base = path_of(request), site_of(request).base
    return (path.removeprefix(base) or "/") if f"{path}/".startswith(f"{base}/") else path


def _check(request: Request) -> None:
    if not _is_our_host(request):
        raise HTTPException(400, "The server does not know this name. Set it as its url.")
    if request.method not in ("GET", "HEAD") and _is_from_elsewhere(request):
        raise HTTPException(403, "The request came from another site, so nothing was changed.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise HTTPException(413, _TOO_LARGE)


def _is_our_host(request: Request) -> bool:
    """A stranger can point a name at this machine, but cannot own its address."""
    try:
        name = urlsplit("//" + request.headers.get("host", "")).hostname or ""
        return name in site_of(request).hosts or bool(ip_address(name))
    except ValueError:
        return False


def _is_from_elsewhere(request: Request) -> bool:
    """Programs send neither header, and have no credentials that a page could borrow."""
    if fetched_from := request.headers.get("sec-fetch-site"):
        return fetched_from not in ("same-origin", "none")
    origin = request.headers.get("origin")
    ours = (request.headers["host"], urlsplit(site_of(request).settings.url or "").netloc or None)
    return origin is not None and origin.partition("://")[2] not in ours


def _turned_away(request: Request) -> ASGIApp:
    path = path_of(request)
    if is_api(request) or path == "/openapi.json":
        how = 'Send a valid personal token, as "Authorization: Bearer TOKEN".'
        return errors.respond(request, HTTPException(401, how, {"WWW-Authenticate": "Bearer"}))
    query = {"next": path} if request.method == "GET" else {"next": path, "unsent": "1"}
    return RedirectResponse(f"{site_of(request).base}/sign-in?{urlencode(query)}", 303)


def _limited(receive: Receive) -> Receive:
    """For a body that comes in chunks, with no stated length."""
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > MAX_BODY:
            raise HTTPException(413, _TOO_LARGE)
        return message

    return counted


def _with_headers(send: Send) -> Send:
    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            for name, value in _HEADERS.items():
                headers.setdefault(name, value)
        await send(message)

    return sending
