"""`[tool.nbflow.web]` and `[tool.nbflow.notify]`."""

import os
from ipaddress import ip_network
from typing import Annotated, TypeVar

from msgspec import Meta, Struct, field

from nbflow.engine.policy import homes
from nbflow.engine.settings import settings
from nbflow.journal import Journal

T = TypeVar("T", bound=Struct)

Url = Annotated[str, Meta(pattern=r"^https?://[^/?#@\s]+(/[\w.~-]+)*/?$")]


class Proxy(Struct, frozen=True, forbid_unknown_fields=True):
    header: str
    addresses: Annotated[list[str], Meta(min_length=1)]
    tenant_header: str | None = None

    def __post_init__(self) -> None:
        for address in self.addresses:
            if not ip_network(address).prefixlen:
                raise ValueError(f"{address} would let anyone pass for the proxy")


class Web(Struct, frozen=True, forbid_unknown_fields=True):
    url: Url | None = None  # where people reach the server
    hosts: list[str] = []  # its other names
    stay_signed_in: str = "30d"
    proxy: Proxy | None = None


class Notify(Struct, frozen=True, forbid_unknown_fields=True):
    urls: list[str] = field(default_factory=lambda: os.environ.get("NBFLOW_NOTIFY", "").split())
    tenants: dict[str, list[str]] = {}  # who else hears of each tenant's requests
    remind: str = "12h"
    timeout: str = "5s"


class _HasWeb(Struct):
    web: Web = field(default_factory=Web)


class _HasNotify(Struct):
    notify: Notify = field(default_factory=Notify)


def web(journal: Journal, home: str | None = None) -> Web:
    return _find(journal, home, _HasWeb).web


def notify(journal: Journal, home: str | None = None) -> Notify:
    return _find(journal, home, _HasNotify).notify


def _find(journal: Journal, home: str | None, kind: type[T]) -> T:
    found = (settings(start, kind) for start in homes(journal, home))
    return next(filter(None, found), None) or kind()
