"""Jobs of skills that are not durable."""

import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.jobs.conftest import STEPS, Shop
from tools.harness.processes import eventually


def test_a_job_shows_its_progress_and_then_its_result(shop):
    job_id = shop.start("export", {"mark": "a", "until": "a"})
    eventually(lambda: shop.job(job_id)["progress"] == {"message": "begun", "done": 0, "total": 2})
    assert (shop.job(job_id)["state"], shop.job(job_id)["result"]) == ("running", None)
    shop.let_go("a")
    job = shop.job(job_id, wait=60)
    assert (job["state"], job["skill"], job["version"]) == ("done", "export", "1.0.0")
    assert (job["result"]["data"], job["progress"]["message"]) == ("export a by 1.0.0", "nearly")
    assert job_id in [each["id"] for each in shop.gateway.get("/v1/jobs").json["jobs"]]


def test_a_job_leaves_one_row_in_the_audit_log(shop):
    job = shop.until(shop.start("charge", {"mark": "b"}), "done")

    def audited():
        [row] = shop.gateway.get(f"/v1/audit?trace_id={job['trace_id']}").json["records"]
        return row if row["outcome"] == "success" else None

    assert eventually(audited)["arguments"] == {"mark": "b"}


def test_wrong_arguments_are_refused_before_there_is_a_job(shop):
    before = shop.gateway.get("/v1/jobs").json
    reply = shop.gateway.request("POST", "/v1/skills/charge/jobs", {"arguments": {"mark": 1}})
    assert (reply.status, reply.code) == (400, "invalid_arguments")
    assert len(shop.gateway.get("/v1/jobs").json["jobs"]) == len(before["jobs"])


@pytest.mark.parametrize(("method", "tail"), [("GET", ""), ("DELETE", ""), ("POST", "/resume")])
def test_someone_elses_job_is_not_found(shop, method, tail):
    job_id = shop.start("export", {"mark": "c"}, {"X-User-Id": "ann"})
    for headers in ({"X-User-Id": "bob"}, {}):
        reply = shop.gateway.request(method, f"/v1/jobs/{job_id}{tail}", None, headers)
        assert (reply.status, reply.code) == (404, "not_found")
    assert job_id not in shop.gateway.get("/v1/jobs").text


def test_a_key_gives_one_run_to_jobs_and_plain_calls_alike(shop):
    key, arguments = {"Idempotency-Key": "d"}, {"mark": "d", "until": "d"}
    job_id = shop.start("charge", arguments, key)
    assert shop.start("charge", arguments, key) == job_id
    assert shop.gateway.invoke("charge", arguments, key).code == "idempotency_conflict"
    other = shop.gateway.request(
        "POST", "/v1/skills/charge/jobs", {"arguments": {"mark": "x"}}, key
    )
    assert other.code == "idempotency_conflict"
    shop.let_go("d")
    assert shop.result(job_id)["data"] == shop.gateway.invoke("charge", arguments, key).data
    assert shop.start("charge", arguments, key) == job_id
    assert shop.ledger("d") == ["charge"]


def test_a_job_under_the_key_of_a_finished_call_has_that_calls_result(shop):
    key = {"Idempotency-Key": "e"}
    data = shop.gateway.invoke("charge", {"mark": "e"}, key).data
    assert shop.result(shop.start("charge", {"mark": "e"}, key))["data"] == data
    assert shop.ledger("e") == ["charge"]


def test_cancelling_a_read_stops_it(shop):
    job_id = shop.start("export", {"mark": "f", "until": "never"})
    shop.noted("f", "export")
    job = shop.cancel(job_id)
    assert (job["state"], job["result"]["error"]["code"]) == ("cancelled", "cancelled")
    shop.noted("f", "export cancelled")


def test_cancelling_a_write_that_has_started_says_that_it_may_take_effect(shop):
    job_id = shop.start("charge", {"mark": "g", "until": "g"})
    shop.noted("g", "charge")
    job = shop.cancel(job_id)
    assert (job["state"], job["result"]["error"]["code"]) == ("cancelled", "outcome_unknown")
    shop.let_go("g")
    trace = f"/v1/audit?trace_id={job['trace_id']}"
    eventually(lambda: shop.gateway.get(trace).json["records"][0]["outcome"] == "success")


@pytest.mark.parametrize(("approve", "runs"), [(True, ["pay"]), (False, [])])
def test_a_job_waits_for_its_yes(shop, approve, runs):
    mark = f"h-{approve}"
    job_id = shop.start("pay", {"mark": mark})
    shop.answer(job_id, approve)
    assert shop.result(job_id)["status"] == ("success" if approve else "blocked")
    assert shop.ledger(mark) == runs


def test_cancelling_a_job_that_waits_makes_its_approval_void(shop):
    job_id = shop.start("pay", {"mark": "i"})
    approval = shop.until(job_id, "waiting")["approval_id"]
    assert "Nothing was done" in shop.cancel(job_id)["result"]["error"]["message"]
    eventually(lambda: shop.gateway.get(f"/v1/approvals/{approval}").json["state"] == "void")
    assert shop.ledger("i") == []


def test_a_caller_has_only_so_many_jobs(mesh):
    shop = Shop(mesh, "--config", mesh.write("config.yaml", "limits: {jobs: 3}"))
    body = {"arguments": {"mark": "j", "until": "j"}}
    with ThreadPoolExecutor(8) as threads:
        send = lambda _: shop.gateway.request("POST", "/v1/skills/export/jobs", body)  # noqa: E731
        replies = list(threads.map(send, range(8)))
    assert 0 < sum(reply.status == 202 for reply in replies) <= 3
    assert all("limits.jobs" in reply.text for reply in replies if reply.status != 202)


def test_a_job_is_refused_unrun_while_the_store_is_locked(own_shop):
    shop = own_shop
    shop.result(shop.start("export", {"mark": "first"}))
    with closing(sqlite3.connect(shop.mesh.folder / "store.db", 60)) as other:
        other.execute("BEGIN IMMEDIATE")
        reply = shop.gateway.request("POST", "/v1/skills/charge/jobs", {"arguments": {"mark": "k"}})
    assert (reply.code, reply.json["error"]["retryable"]) == ("unavailable", True)
    shop.result(shop.start("export", {"mark": "last"}))
    assert (len(shop.gateway.get("/v1/jobs").json["jobs"]), shop.ledger("k")) == (2, [])


@pytest.mark.parametrize(
    "how", [signal.SIGTERM, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)]
)
def test_jobs_outlive_their_gateway(own_shop, how):
    shop = own_shop
    jobs = [shop.start(name, {"mark": "l", "until": "l"}) for name in ("export", "charge")]
    eventually(lambda: len(shop.ledger("l")) == 2)
    shop.gateway.process.signal(how)
    shop.gateway.process.popen.wait(20)
    shop.let_go("l")
    shop.gateway = shop.another_gateway()
    assert [shop.result(job_id)["status"] for job_id in jobs] == ["success"] * 2
    assert sorted(shop.ledger("l")) == ["charge", "export"]


def test_a_draining_process_gives_its_result_to_a_gateway_that_never_knew_it(own_shop):
    shop = own_shop
    job_id = shop.start("charge", {"mark": "m", "until": "m"})
    shop.noted("m", "charge")
    shop.steps.signal(signal.SIGTERM)
    eventually(lambda: not shop.gateway.healthy("charge"))
    shop.gateway.process.stop()
    shop.gateway = shop.mesh.gateway()
    shop.let_go("m")
    assert shop.result(job_id)["status"] == "success"
    assert shop.steps.popen.wait(30) == 0


def test_when_a_jobs_process_dies_a_read_runs_again_and_a_write_is_in_doubt(own_shop):
    shop = own_shop
    read, write = (shop.start(name, {"mark": "n", "until": "n"}) for name in ("export", "charge"))
    eventually(lambda: len(shop.ledger("n")) == 2)
    shop.steps.kill()
    shop.let_go("n")
    shop.serve(STEPS)
    assert shop.result(read)["status"] == "success"
    assert shop.result(write)["error"]["code"] == "outcome_unknown"
    assert sorted(shop.ledger("n")) == ["charge", "export", "export"]


def test_a_version_with_an_unfinished_job_is_not_retired(own_shop):
    shop = own_shop
    shop.until(shop.start("pay", {"mark": "o"}), "waiting")
    shop.until(shop.order(["invoke", "pay", {"mark": "o"}]), "waiting")
    assert "Unfinished jobs: 2." in shop.gateway.cli("retire", "pay").stderr


def test_no_secret_argument_stays_in_the_store_after_the_end(shop):
    job = shop.until(shop.start("sign_in", {"password": "hunter2-hunter2"}), "done")
    assert job["progress"]["message"] == "Signing in with ***"
    files = list(shop.mesh.folder.glob("store.db*"))
    eventually(lambda: not any(b"hunter2" in file.read_bytes() for file in files))


def test_a_running_job_shows_in_the_metrics(shop):
    job_id = shop.start("export", {"mark": "p", "until": "p"})
    eventually(lambda: "skillway_jobs_running 1.0" in shop.gateway.get("/metrics").text)
    shop.let_go("p")
    shop.result(job_id)
    eventually(lambda: "skillway_jobs_running 0.0" in shop.gateway.get("/metrics").text)
