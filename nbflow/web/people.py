"""Who is asking: the owner of a token or a sign-in, or whoever the proxy names."""

from dataclasses import dataclass
from ipaddress import ip_address, ip_network

from fastapi import Request

from nbflow.control import tokens
from nbflow.control.configuration import Proxy
from nbflow.web import cookies
from nbflow.web.site import site_of


@dataclass(frozen=True)
class Person:
    name: str
    tenant: str | None
    signed_in: bool = False  # and so can sign out


def identify(request: Request, *, by_cookie: bool) -> Person | None:
    site = site_of(request)
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and (token := tokens.owner(site.journal, secret.strip())):
        return Person(token.name, token.tenant)
    if site.settings.proxy and (person := _named_by(site.settings.proxy, request)):
        return person
    if by_cookie and (token := tokens.signed_in(site.journal, cookies.get(request, "sign-in"))):
        return Person(token.name, token.tenant, signed_in=True)
    return None


def _named_by(proxy: Proxy, request: Request) -> Person | None:
    peer = ip_address(request.client.host) if request.client else None
    if not (peer and any(peer in ip_network(address) for address in proxy.addresses)):
        return None
    names = request.headers.getlist(proxy.header)
    tenants = request.headers.getlist(proxy.tenant_header) if proxy.tenant_header else []
    # Two values mean that the proxy added its own to the client's, instead of replacing it.
    if len(names) != 1 or len(tenants) > 1 or not names[0].strip():
        return None
    return Person(_text(names[0]), _text("".join(tenants)) or None)


def _text(header: str) -> str:
    return header.encode("latin-1").decode(errors="backslashreplace").strip()
