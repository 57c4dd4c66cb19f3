import subprocess

import pytest
from web.kit import ask, serving, submit

from nbflow.cli import serving as command
from nbflow.control import inbox
from nbflow.core.errors import JournalError
from nbflow.web.gate import MAX_BODY
from nbflow.web.paths import pathless


def configure(project, text):
    (project.folder / "pyproject.toml").write_text(f"[tool.nbflow.web]\n{text}")


def test_nothing_is_shown_or_done_without_a_token(site):
    run, nobody = ask(), site.client()
    wait = run.waits[0].id
    for path in (
        "/",
        "/runs",
        f"/runs/{run.id}",
        f"/requests/{wait}",
        f"/requests/{wait}/evidence",
    ):
        assert nobody.get(path).headers["location"].startswith("/sign-in?")
    assert "unsent" in submit(nobody, f"/requests/{wait}", action="approve").headers["location"]
    token = site.token()
    for wrong in ("", "Bearer", f"Bearer {token[:13]}{'0' * 64}", f"Basic {token}"):
        assert site.client(authorization=wrong).get("/api/runs").status_code == 401
    assert nobody.get("/openapi.json", params={"token": token}).status_code == 401
    assert site.signed_in().get("/api/runs").status_code == 401
    assert run.status == "waiting"


def test_revoking_ends_a_token_and_its_sign_ins_and_no_other(project, site):
    made = project.json("token", "add", "finance")
    api, browser = site.client(authorization=f"Bearer {made['token']}"), site.client()
    submit(browser, "/sign-in", token=made["token"])
    other = site.signed_in()
    assert (api.get("/api/runs").status_code, browser.get("/").status_code) == (200, 200)
    project.json("token", "revoke", made["id"])
    assert (api.get("/api/runs").status_code, browser.get("/").status_code) == (401, 303)
    assert submit(browser, "/sign-in", token=made["token"]).status_code == 403
    assert other.get("/").status_code == 200
    project.json("token", "revoke", "Finance")
    assert (other.get("/").status_code, project.json("token", "list")) == (303, [])
    assert project.cli("token", "revoke", "finance").code == project.cli("token", "add").code == 2


def test_no_secret_is_stored_and_git_ignores_the_hashes(project, site):
    token, browser = site.token(), site.client()
    submit(browser, "/sign-in", token=token)
    files = [file for file in project.journal.rglob("*") if file.is_file()]
    stored = "".join(f"{file}{file.read_bytes()}" for file in files)
    assert not any(secret[-32:] in stored for secret in [token, *browser.cookies.values()])
    assert token not in project.cli("token", "list").text
    subprocess.run(["git", "init", "-q"], check=True)
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""


def test_a_sign_in_ends_by_signing_out_or_by_age(site, hours_later):
    first, second = site.signed_in(), site.signed_in()
    kept = dict(first.cookies)
    submit(first, "/sign-out")
    first.cookies = kept
    assert (first.get("/").status_code, second.get("/").status_code) == (303, 200)
    hours_later(31 * 24)
    assert second.get("/").status_code == 303


@pytest.mark.parametrize("tenant", ["globex", None])
def test_another_tenants_run_is_like_none(site, tenant):
    run = ask("Pay Acme?", tenant="acme")
    wait, api, browser = run.waits[0].id, site.api("legal", tenant), site.signed_in("legal", tenant)
    assert api.get("/api/runs").json() == api.get("/api/waits").json() == []
    assert run.id not in browser.get("/").text + browser.get("/runs").text
    tries = [
        *(api.get(f"/api/runs/{run.id}{part}") for part in ("", "/result", "/trail")),
        api.get(f"/api/waits/{wait}"),
        api.post(f"/api/waits/{wait}/answer", json={"action": "approve"}),
        api.post(f"/api/runs/{run.id}/cancel"),
        *(browser.get(f"/requests/{wait}{part}") for part in ("", "/evidence")),
        submit(browser, f"/requests/{wait}", action="approve"),
        submit(browser, f"/runs/{run.id}/cancel"),
    ]
    assert {each.status_code for each in tries} == {404}
    assert tries[0].text == api.get("/api/runs/payout-000000").text
    assert "Pay Acme?" in site.signed_in("finance", "acme").get("/").text


def test_a_form_from_elsewhere_changes_nothing(site):
    run, browser = ask(), site.signed_in()
    path = f"/requests/{run.waits[0].id}"
    assert browser.post(path, data={"action": "approve"}).status_code == 403
    assert submit(browser, path, action="approve", csrf="é").status_code == 403
    for headers in ({"origin": "http://other.test"}, {"sec-fetch-site": "same-site"}):
        browser.headers = headers
        assert submit(browser, path, action="approve").status_code == 403
    assert run.status == "waiting"


def test_signing_in_leads_only_to_a_page_of_the_site(site):
    token = site.token()
    for target in ("//other.test", "https://other.test", "/\\other.test", "/\t/other.test"):
        assert (
            submit(site.client(), "/sign-in", token=token, next=target).headers["location"] == "/"
        )


def test_a_public_url_sets_the_host_the_base_and_the_cookies(project):
    configure(project, 'url = "https://inbox.test/flows"')
    with serving(project.journal) as site:
        assert site.client(host="other.test").get("/sign-in").status_code == 400
        client = site.client(host="inbox.test")
        for path in ("/runs", "/flows/runs"):
            assert client.get(path).headers["location"] == "/flows/sign-in?next=%2Fruns"
        page = client.get("/flows/sign-in")
    assert 'href="/flows/style.css"' in page.text
    assert all(word in page.headers["set-cookie"] for word in ("Secure", "HttpOnly", "=/flows"))
    assert "default-src 'none'" in page.headers["content-security-policy"]


@pytest.mark.parametrize(("address", "status"), [("127.0.0.0/8", 200), ("192.0.2.1", 401)])
def test_a_proxy_is_believed_only_from_its_address(project, address, status):
    proxy = f'header = "X-User", tenant_header = "X-Team", addresses = ["{address}"]'
    configure(project, f"proxy = {{{proxy}}}")
    run = ask(tenant="acme")
    with serving(project.journal) as site:
        client = site.client(
            **{"x-user": "legal", "x-team": "acme", "x-forwarded-for": "192.0.2.1"}
        )
        assert client.get(f"/api/runs/{run.id}").status_code == status
        borrowed = client.post(f"/api/runs/{run.id}/cancel", headers={"origin": "null"})
        assert borrowed.status_code == 403
        twice = [("x-user", "legal"), ("x-user", "sales")]
        assert site.client().get("/api/runs", headers=twice).status_code == 401


def test_serve_says_what_it_lacks(project, site, monkeypatch):
    assert "--port" in project.cli("serve", "--port", site.url.rpartition(":")[2]).err
    configure(project, 'proxy = {header = "X-User", addresses = ["0.0.0.0/0"]}')
    assert "anyone" in project.cli("serve", "--port", 0).err
    monkeypatch.setattr(command, "find_spec", lambda name: None)
    assert 'pip install ".[web]"' in project.cli("serve", "--port", 0).err


def test_a_large_or_malformed_body_is_refused(site):
    api, large = site.api(), b" " * (MAX_BODY + 1)
    api.headers["content-type"] = "application/json"
    for body, status in ((large, 413), (iter([large]), 413), (b"{", 422), (b"NaN", 422)):
        assert api.post("/api/events/paid", content=body).status_code == status


def test_errors_name_no_path(project, site, monkeypatch):
    run, api = ask(), site.api()
    answers = [api.get(f"/api/waits/{run.id}.0"), api.get("/runs/none")]
    (project.folder / "pyproject.toml").write_text("[tool.nbflow]\nrules = 3")
    answers.append(api.post(f"/api/runs/{run.id}/cancel"))

    def broken(*given, **how):
        raise JournalError(f"Cannot read the journal {project.journal}")

    monkeypatch.setattr(inbox, "page", broken)
    answers.append(api.get("/"))
    assert [each.status_code for each in answers] == [404, 404, 422, 503]
    assert not any(project.folder.parent.name in each.text for each in answers)
    said = r"No /srv/My Files/a.csv, C:\Users\x\b.csv or https://inbox.test/a/b in pay/review."
    assert pathless(said) == "No …/a.csv, …/b.csv or https://inbox.test/a/b in pay/review."


def test_odd_input_is_refused_and_breaks_nothing(site):
    run, api = ask(form=True), site.api()
    api.headers["content-type"] = "application/json"
    answer = f"/api/waits/{run.waits[0].id}/answer"
    bodies = [
        r'{"action": "approve", "comment": "\ud800", "form": {"limit": 1}}',
        r'{"action": "approve", "form": {"limit": 1, "comment": "\ud800"}}',
        r'{"action": "approve", "form": {"\ud800": 1}}',
        '{"action": "approve", "form": {"limit": NaN}}',
        '{"action": "maybe"}',
        "[" * 100_000,
    ]
    tries = [api.post(answer, content=body) for body in bodies]
    tries += [api.post(f"/api/events/{name}", content="1") for name in ("a%20b", "%00", "é" * 99)]
    tries += [api.get(path) for path in ("/runs/%00", "/requests/%ff.", "/?offset=-1", "/none")]
    assert [each.status_code // 100 for each in tries] == [4] * len(tries)
    assert (run.status, api.get(f"/runs?offset={10**30}").status_code) == ("waiting", 200)
