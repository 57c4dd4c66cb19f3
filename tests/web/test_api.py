import hashlib

from harness import until
from web.kit import ask, order, serving_apart, submit

from nbflow.journal.who import acting_as

APPROVE = {"action": "approve"}

JOB = """
import os, nbflow
with open("imports.txt", "a") as file:
    print(os.getppid(), file=file)

class Receipt:
    pass

@nbflow.step
def load():
    return Receipt()

@nbflow.workflow
def job() -> str:
    load()
    return nbflow.approval("review").by

if __name__ == "__main__":
    job.start()
"""


def test_a_request_is_listed_answered_and_its_result_fetched(site):
    run, api = ask(form=True, priority="high", timeout="1d"), site.api()
    [wait] = api.get("/api/waits").json()
    assert (wait["run"], wait["priority"]) == (run.id, "high")
    assert api.get("/api/waits?priority=low").json() == []
    path = f"/api/waits/{wait['id']}"
    assert api.get(path).json()["form"]["required"] == ["limit"]
    assert api.get(f"/api/runs/{run.id}/result").status_code == 409

    wrong = api.post(f"{path}/answer", json=APPROVE | {"form": {"limit": 501, "rate": "x"}})
    assert (wrong.status_code, set(wrong.json()["fields"])) == (422, {"limit", "rate"})
    right = api.post(f"{path}/answer", json=APPROVE | {"form": {"limit": 5}})
    assert right.json()["approved_by"] == ["finance"]

    run.resume()
    result = api.get(f"/api/runs/{run.id}/result")
    assert result.json()["by"] == "finance"
    digest = f"sha256:{hashlib.sha256(result.content).hexdigest()}"
    assert api.get(f"/api/runs/{run.id}").json()["digest"] == digest
    assert [each["status"] for each in api.get("/api/runs").json()] == ["completed"]

    run.redo("review")
    assert api.get(f"/api/runs/{run.id}/result").status_code == 409
    assert api.get(f"/api/runs/{run.id}").json()["result"] is None


def test_a_stale_request_is_refused(site, hours_later):
    api, runs = site.api(), [ask(str(n), timeout=f"{9 - 2 * n}h") for n in range(4)]
    waits = [run.waits[0] for run in runs]
    waits[0].reject()
    runs[1].redo("review")
    assert api.post(f"/api/runs/{runs[2].id}/cancel").json()["status"] == "cancelled"
    hours_later(4)
    for wait, why in zip(
        waits, ["rejected", "void", "cancelled by finance", "expired"], strict=True
    ):
        refused = api.post(f"/api/waits/{wait.id}/answer", json=APPROVE)
        assert (refused.status_code, why in refused.json()["error"]) == (409, True)


def test_approvers_and_quorum_hold_and_a_denial_is_on_the_trail(site):
    run = ask(approvers=["finance", "legal"], quorum=2)
    path = f"/api/waits/{run.waits[0].id}/answer"
    people = ["sales", "finance", "finance", "legal"]
    assert [site.api(p).post(path, json=APPROVE).status_code for p in people] == [
        403,
        200,
        409,
        200,
    ]
    trail = site.api().get(f"/api/runs/{run.id}/trail").json()
    assert [(entry["type"], entry["by"]) for entry in trail[-3:]] == [
        ("permission-denied", "sales"),
        ("answered", "finance"),
        ("answered", "legal"),
    ]


def test_an_event_counts_once_and_only_for_its_tenant(site):
    run, api = order.start(17), site.api()
    path = "/api/events/paid?correlate=17"
    assert site.api("shop", "acme").post(path, json=1).json()["requests"] == []
    assert api.post(path, json="many").status_code == 422
    for _ in range(2):
        assert api.post(f"{path}&id=a", json=250).json()["id"] == "a"
        assert run.resume().status == "waiting"
    api.post(path, json=250, headers={"Idempotency-Key": "a"})
    api.post(path, json=30, headers={"Idempotency-Key": "b"})
    assert run.resume().result == [250, 30]


def test_the_schema_has_every_operation_and_no_page(site):
    schema = site.api().get("/openapi.json").json()
    assert len(schema["paths"]) == 9
    assert all(op["security"] for path in schema["paths"].values() for op in path.values())
    assert site.api().get("/docs").status_code == 404


def test_with_a_worker_the_run_goes_on_in_another_process(project):
    (project.folder / "job.py").write_text(JOB)
    assert project.shell(module="job").code == 0
    with serving_apart(project, "--worker") as site:
        api, run = site.api(), project.run_id
        assert api.get(f"/runs/{run}").status_code == 200
        api.post(f"/api/waits/{project.request}/answer", json=APPROVE)
        until(lambda: api.get(f"/api/runs/{run}/result").status_code == 200)
        assert api.get(f"/api/runs/{run}/result").json() == "finance"
    # The server has the script's parent, so an import by it would repeat the first line.
    first, *later = (project.folder / "imports.txt").read_text().split()
    assert later and first not in later


def test_a_wait_comes_with_its_evidence(site):
    wait = site.api().get(f"/api/waits/{ask().waits[0].id}").json()
    assert wait["evidence"] == "the secret total is 4711\n"


def test_a_body_that_is_not_sent_as_json_names_the_header(site):
    curl = {"content-type": "application/x-www-form-urlencoded"}
    refused = site.api().post("/api/events/paid", content=b"1", headers=curl)
    assert refused.status_code == 415
    assert "Content-Type: application/json" in refused.json()["error"]


def test_only_the_principal_and_approvers_cancel_unless_a_rule_allows_others(site, project):
    def cancel(person, run, **what):
        return site.api(person).post(f"/api/runs/{run.id}/cancel", json=what).status_code

    with acting_as("clerk"):
        first, second, third = (ask(str(n), approvers=["legal"]) for n in range(3))
        unasked = order.start(1)
    assert cancel("sales", first) == cancel("sales", first, name="review") == 403
    browser = site.signed_in("sales")
    assert "Cancel this run" not in browser.get(f"/runs/{first.id}").text
    assert submit(browser, f"/runs/{first.id}/cancel").status_code == 403
    assert [cancel("legal", unasked), cancel("legal", first), cancel("clerk", second)] == [
        403,
        200,
        200,
    ]
    rule, file = '[[tool.nbflow.rules]]\nactions = ["cancel"]\n', project.folder / "pyproject.toml"
    file.write_text(rule + 'deny = ["legal"]')
    assert cancel("legal", third) == cancel("sales", third) == 403
    file.write_text(rule + 'allow = ["sales"]')
    assert [cancel("clerk", third), cancel("sales", third)] == [403, 200]
