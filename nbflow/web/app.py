"""Puts the application together."""

from urllib.parse import urlsplit

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from nbflow.control.configuration import Web
from nbflow.core.errors import NbflowError
from nbflow.core.words import seconds
from nbflow.journal import Journal
from nbflow.web import api, errors, gate, pages, signin
from nbflow.web.site import Site


def create(journal: Journal, settings: Web, host: str) -> FastAPI:
    names = {"localhost", host, urlsplit(settings.url or "").hostname or host, *settings.hosts}
    hosts = frozenset(name.lower() for name in names)
    site = Site(journal, settings, hosts, seconds(settings.stay_signed_in))
    app = FastAPI(
        title="nbflow",
        version="1",
        description=f"A request's body may have up to {gate.MAX_BODY >> 20} MiB.",
        docs_url=None,  # both load their scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.site = site
    app.add_middleware(gate.Gate)
    for kind in (NbflowError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, errors.respond)
    for router in (api.router, signin.router, pages.router):
        app.include_router(router)
    return app
