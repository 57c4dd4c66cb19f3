"""Workflows that wait, and a real server on loopback."""

import json
import re
import sys
from contextlib import contextmanager
from datetime import date
from typing import Literal

import httpx
from pydantic import BaseModel, Field

import nbflow
from nbflow.control import configuration, tokens
from nbflow.journal import open_journal
from nbflow.web.server import Server


class Terms(BaseModel):
    limit: int = Field(ge=1, le=500, description="For each voucher.")
    rate: float = 1.5
    method: Literal["card", "transfer"] = "card"
    regions: list[Literal["north", "south"]] = ["north"]
    urgent: bool = True
    due: date | None = None
    comment: str = "none"
    split: dict[str, int] = {}


class Shown:
    """Evidence with any MIME bundle."""

    def __init__(self, bundle):
        self.bundle = bundle

    def _repr_mimebundle_(self, **how):
        return self.bundle


@nbflow.workflow
def payout(title: str, options: dict, bundle: dict | None, form: bool) -> dict:
    evidence = Shown(bundle) if bundle else "the secret total is 4711"
    how = {"evidence": evidence, "form": Terms if form else None}
    decision = nbflow.approval("review", title, **how, **options)
    return {"by": decision.by} | (decision.payload.model_dump(mode="json") if form else {})


@nbflow.workflow
def order(number: int) -> list[int]:
    return [nbflow.event("paid", correlate=number, schema=int) for _ in range(2)]


def ask(title="Pay?", *, tenant=None, bundle=None, form=False, **options):
    return payout.options(tenant=tenant).start(title, options, bundle, form)


class Site:
    def __init__(self, journal, url):
        self.journal, self.url = journal, url

    def token(self, name="finance", tenant=None):
        return tokens.add(self.journal, name, tenant)[1]

    def client(self, **headers):
        # Loading certificates is the slowest part of a test, and plain HTTP needs none.
        return httpx.Client(base_url=self.url, headers=headers, verify=False, trust_env=False)

    def api(self, *person):
        return self.client(authorization=f"Bearer {self.token(*person)}")

    def signed_in(self, *person):
        client = self.client()
        assert submit(client, "/sign-in", token=self.token(*person)).status_code == 303
        return client


def submit(client, path, **fields):
    page = client.get("/sign-in", follow_redirects=True)
    csrf = re.search(r'name="csrf" value="(\w+)"', page.text)[1]
    return client.post(path, data={"csrf": csrf} | fields)


@contextmanager
def serving(location):
    journal = open_journal(str(location))
    with Server(journal, configuration.web(journal), "127.0.0.1", 0) as server:
        yield Site(journal, server.address)


@contextmanager
def serving_apart(project, *words):
    """`nbflow serve` in a process of its own."""
    process = project.spawn("serve", "--port", 0, "--json", *words, stderr=sys.__stderr__)
    try:
        yield Site(open_journal(str(project.journal)), json.loads(process.stdout.readline())["url"])
    finally:
        process.terminate()
        process.communicate(timeout=60)
    assert process.returncode == 0
