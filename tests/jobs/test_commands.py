"""`skillway call`, `skillway jobs` and `skillway trace`."""

import json

from tests.jobs.conftest import invoke, undo


def follow(shop, *arguments):
    return shop.mesh.skillway(*arguments, env={"SKILLWAY_URL": shop.gateway.url})


def test_call_shows_progress_while_the_skill_runs(shop):
    call = follow(shop, "call", "export", '{"mark": "a", "until": "a"}')
    call.wait_until(lambda: "begun (0 of 2)\n" in call.log)
    shop.let_go("a")
    assert call.popen.wait(60) == 0
    assert '"export a by 1.0.0"' in call.log


def test_a_failure_after_progress_fails_the_command(shop):
    done = shop.gateway.cli("call", "export", '{"mark": "b", "fail": true}', "--json")
    assert (done.returncode, json.loads(done.stdout)["error"]["message"]) == (1, "export says no.")


def test_a_refusal_keeps_its_status_when_progress_is_asked_for(shop):
    reply = shop.gateway.request("POST", "/v1/skills/export/invoke?progress=true", {})
    assert (reply.status, reply.code) == (400, "invalid_arguments")


def test_a_job_is_started_listed_and_followed(shop):
    started = shop.gateway.cli("call", "export", '{"mark": "c", "until": "c"}', "--job")
    job_id = started.stdout.strip()
    assert f"skillway jobs {job_id} --wait" in started.stderr
    waiting = follow(shop, "jobs", job_id, "--wait")
    waiting.wait_until(lambda: "begun (0 of 2)\n" in waiting.log)
    assert job_id in shop.gateway.cli("jobs", "--state", "running").stdout
    shop.let_go("c")
    assert waiting.popen.wait(60) == 0
    assert '"export c by 1.0.0"' in waiting.log
    assert shop.gateway.cli("jobs", job_id).stdout == 'export 1.0.0: done.\n"export c by 1.0.0"\n'


def test_a_job_is_cancelled_by_its_owner_only(shop):
    job_id = shop.start("export", {"mark": "d", "until": "never"})
    foreign = shop.gateway.cli("jobs", job_id, "--cancel", "--user", "another")
    assert foreign.returncode == 1
    assert "No job of yours" in foreign.stderr
    assert "export 1.0.0: cancelled." in shop.gateway.cli("jobs", job_id, "--cancel").stdout


def test_trace_marks_resumed_steps_and_compensations(shop):
    job_id = shop.order(invoke("reserve", "e"), undo("release", "e"), invoke("pay", "e"), ["fail"])
    shop.answer(job_id)
    trace_id = shop.result(job_id)["trace_id"]
    audit = f"/v1/audit?trace_id={trace_id}"
    shop.gateway.process.wait_until(lambda: "Declined." in shop.gateway.get(audit).text)
    tree = shop.gateway.cli("trace", trace_id).stdout
    print(tree)
    assert "order 1.0.0 (resumed)" in tree
    assert "reserve 1.0.0 (resumed from its record)" in tree
    assert "release 1.0.0 (compensation)" in tree
