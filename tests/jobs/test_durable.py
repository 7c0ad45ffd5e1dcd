"""Durable skills: their record, their waits and their undo."""

import signal

import pytest

from tests.jobs.conftest import STEPS, WORKFLOWS, Shop, invoke, undo
from tools.harness.processes import eventually


def test_a_plain_invoke_waits_for_the_job(shop):
    data = shop.gateway.invoke("order", {"script": [invoke("reserve", "a")]}).data
    assert data["results"] == ["reserve a by 1.0.0"]
    assert shop.result(data["job"])["data"] == data


def test_a_plain_invoke_that_cannot_wait_is_told_of_its_job(shop):
    script = [invoke("reserve", "b", until="b")]
    error = shop.gateway.invoke("order", {"script": script}, {"X-Timeout": "2"}).json["error"]
    assert (error["code"], error["retryable"]) == ("outcome_unknown", False)
    shop.let_go("b")
    assert shop.result(error["details"]["job_id"])["status"] == "success"


def test_repeats_under_a_key_wait_for_the_same_job(shop):
    arguments, key = {"script": [invoke("charge", "c", until="c")]}, {"Idempotency-Key": "c"}
    job_id = shop.start("order", arguments, key)
    shop.let_go("c")
    assert shop.gateway.invoke("order", arguments, key).data["job"] == job_id
    assert shop.ledger("c") == ["charge"]


def test_a_failure_is_undone_latest_first(shop):
    script = (
        invoke("reserve", "d"),
        undo("release", "d"),
        invoke("charge", "d"),
        undo("refund", "d"),
    )
    error = shop.result(shop.order(*script, ["fail"]))["error"]
    assert (
        error["message"]
        == "Declined. It had run reserve, charge. Already undone by refund, release."
    )
    assert shop.ledger("d") == ["reserve", "charge", "refund", "release"]


def test_a_branch_that_is_under_way_when_another_fails_is_undone_too(shop):
    slow = [invoke("reserve", "e", until="e"), undo("release", "e"), invoke("charge", "e")]
    job_id = shop.order(["gather", slow, [["wait", "e-fail"], ["wait", ""], ["fail"]]])
    shop.noted("e", "reserve")
    shop.let_go("e-fail")
    eventually(lambda: "waits for \n" in (shop.mesh.folder / "ledger").read_text())
    shop.let_go("e")
    assert shop.result(job_id)["error"]["details"]["undone"] == [{"skill": "release"}]
    assert shop.ledger("e") == ["reserve", "release"]


def test_a_cancelled_job_lets_its_step_end_and_undoes_that_too(shop):
    job_id = shop.order(
        invoke("reserve", "f", until="f"), undo("release", "f"), invoke("charge", "f")
    )
    shop.noted("f", "reserve")
    shop.gateway.request("DELETE", f"/v1/jobs/{job_id}", None, {"X-Timeout": "1.5"})
    shop.let_go("f")
    assert shop.until(job_id, "cancelled")["result"]["error"]["code"] == "cancelled"
    assert shop.ledger("f") == ["reserve", "release"]


@pytest.mark.slow
def test_a_cancelled_job_waits_for_a_compensation_that_is_slow_to_follow_its_step(shop):
    script = invoke("reserve", "late"), ["wait", "late"], undo("release", "late")
    job_id = shop.order(*script, invoke("charge", "late"))
    shop.noted("late", "reserve")
    shop.gateway.request("DELETE", f"/v1/jobs/{job_id}", None, {"X-Timeout": "1.5"})
    assert shop.job(job_id, wait=7)["state"] == "running"
    shop.let_go("late")
    shop.until(job_id, "cancelled")
    assert shop.ledger("late") == ["reserve", "waits for", "release"]


def test_a_job_that_times_out_is_undone(shop):
    job_id = shop.order(
        invoke("reserve", "g"), undo("release", "g"), ["wait", "never"], name="hurried"
    )
    assert shop.result(job_id)["error"]["code"] == "timeout"
    assert shop.ledger("g") == ["reserve", "release"]


def test_a_wait_for_a_yes_does_not_count_towards_the_timeout(shop):
    job_id = shop.order(invoke("reserve", "h"), invoke("pay", "h"), name="hurried")
    shop.until(job_id, "waiting")
    assert shop.job(job_id, wait=7)["state"] == "waiting"
    assert shop.answer(job_id).json["data"]["job"] == job_id
    assert shop.ledger("h") == ["reserve", "pay"]


def test_a_declined_step_is_the_skills_error_to_handle(shop):
    job_id = shop.order(["try", "pay", {"mark": "i"}], invoke("reserve", "i"))
    shop.answer(job_id, False)
    assert shop.result(job_id)["data"]["results"] == ["forbidden", "reserve i by 1.0.0"]


def test_a_job_that_is_cancelled_while_it_waits_is_undone(shop):
    job_id = shop.order(invoke("reserve", "j"), undo("release", "j"), invoke("pay", "j"))
    approval = shop.until(job_id, "waiting")["approval_id"]
    assert shop.cancel(job_id)["state"] == "cancelled"
    assert shop.ledger("j") == ["reserve", "release"]
    assert shop.gateway.get(f"/v1/approvals/{approval}").json["state"] == "void"


def test_a_held_step_is_dropped_when_another_branch_fails(shop):
    branches = [invoke("pay", "k")], [invoke("reserve", "k", fail=True)]
    assert shop.result(shop.order(["gather", *branches]))["error"]["code"] == "skill_error"
    assert shop.ledger("k") == ["reserve"]
    assert '"k"' not in shop.gateway.get("/v1/approvals").text


def test_branches_replay_in_any_order_and_errors_replay_too(shop):
    slow = [["sleep", 0.3], invoke("reserve", "l"), ["try", "charge", {"mark": "l", "fail": True}]]
    quick = [invoke("export", "l"), invoke("export", "l")]
    job_id = shop.order(["gather", slow, quick], invoke("pay", "l"))
    shop.answer(job_id)
    [[first, _], _] = shop.result(job_id)["data"]["results"]
    assert first == ["reserve l by 1.0.0", "skill_error"]
    assert sorted(shop.ledger("l")) == ["charge", "export", "export", "pay", "reserve"]


def test_a_run_that_departs_from_its_record_sends_nothing_new(shop):
    before = len(shop.ledger("charge"))
    job_id = shop.order(["random", "charge"], undo("refund", "m"), invoke("pay", "m"))
    shop.answer(job_id)
    error = shop.result(job_id)["error"]
    assert "departed from its record" in error["message"]
    assert len(shop.ledger("charge")) == before + 1
    assert shop.ledger("m") == ["refund"]


def test_a_durable_step_is_a_job_of_its_own_whose_wait_suspends_both(shop):
    inner = ["invoke", "inner", {"script": [invoke("reserve", "n"), invoke("pay", "n")]}]
    job_id = shop.order(inner, invoke("charge", "n"))
    shop.answer(job_id)
    assert shop.result(job_id)["status"] == "success"
    assert shop.ledger("n") == ["reserve", "pay", "charge"]
    assert f"{job_id}." not in shop.gateway.get("/v1/jobs").text
    assert (
        '"refusal"'
        not in shop.gateway.get(f"/v1/audit?trace_id={shop.job(job_id)['trace_id']}").text
    )


def test_cancelling_a_job_undoes_its_durable_step(shop):
    script = [invoke("reserve", "o"), undo("release", "o"), invoke("pay", "o")]
    job_id = shop.order(["invoke", "inner", {"script": script}])
    shop.until(job_id, "waiting")
    assert shop.cancel(job_id)["state"] == "cancelled"
    assert shop.ledger("o") == ["reserve", "release"]


@pytest.mark.parametrize("name", ["order", "threaded"])
def test_a_skill_whose_process_dies_runs_again_and_repeats_no_step(own_shop, name):
    shop, script = own_shop, [invoke("reserve", "p"), ["wait", "go"], invoke("charge", "p")]
    job_id = shop.start(
        name, {"script": script} if name == "order" else {"mark": "p", "until": "go"}
    )
    shop.noted("p", "reserve")
    shop.workflows.kill()
    shop.let_go("go")
    shop.serve(WORKFLOWS)
    assert shop.result(job_id)["status"] == "success"
    assert shop.ledger("p") == ["reserve", "charge"]


def test_a_job_whose_skill_never_comes_back_is_undone_and_announced(mesh, hook):
    shop = Shop(mesh, "--config", mesh.write("config.yaml", f"notify: [{{url: '{hook.url}'}}]"))
    job_id = shop.order(
        invoke("reserve", "q"), undo("release", "q"), invoke("pay", "q"), name="hurried"
    )
    shop.until(job_id, "waiting")
    shop.workflows.kill()
    shop.answer(job_id)
    error = shop.result(job_id)["error"]
    assert error["code"] == "outcome_unknown"
    assert error["details"]["steps"][0] == {"skill": "reserve", "outcome": "success"}
    assert shop.ledger("q") == ["reserve", "release"]
    assert hook.wait_for(job_id).json["type"] == "job.failed"


@pytest.mark.slow
@pytest.mark.parametrize("undoing", [False, True])
def test_a_step_outlives_its_gateway(own_shop, undoing):
    shop = own_shop
    slow = {"until": "go"}
    script = [invoke("reserve", "r"), undo("charge", "r", **slow), ["fail"]]
    job_id = shop.order(
        *(script if undoing else [invoke("reserve", "r"), invoke("charge", "r", **slow)])
    )
    shop.noted("r", "charge")
    shop.gateway.process.kill()
    shop.gateway = shop.another_gateway()
    shop.let_go("go")
    error = shop.result(job_id)["error"]
    assert error["details"]["undone"] == [{"skill": "charge"}] if undoing else error is None
    assert shop.ledger("r") == ["reserve", "charge"]


@pytest.mark.slow
def test_a_gateway_that_was_taken_for_dead_sends_nothing_more(own_shop):
    shop = own_shop
    job_id = shop.order(invoke("reserve", "s", until="go"), invoke("charge", "s"))
    shop.noted("s", "reserve")
    frozen, shop.gateway = shop.gateway, shop.another_gateway()
    frozen.process.signal(signal.SIGSTOP)
    shop.let_go("go")
    assert shop.result(job_id)["status"] == "success"
    frozen.process.signal(signal.SIGCONT)
    frozen.process.wait_until(lambda: "has taken over" in frozen.process.log)
    assert shop.ledger("s") == ["reserve", "charge"]


def test_an_order_waits_across_a_restart_of_everything_and_a_deploy(own_shop):
    shop = own_shop
    job_id = shop.order(invoke("reserve", "t"), invoke("pay", "t"), invoke("charge", "t"))
    shop.until(job_id, "waiting")
    shop.steps, old_steps = shop.serve(STEPS, "1.1.0"), shop.steps
    shop.workflows, old_workflows = shop.serve(WORKFLOWS, "1.1.0"), shop.workflows
    for name in ("reserve", "pay", "charge", "order"):
        shop.gateway.wait_for(name, "1.1.0")
        shop.gateway.split(name, {"1.1.0": 100})
    for process in (old_steps, old_workflows, shop.gateway.process):
        process.kill()
    shop.gateway = shop.another_gateway("1.1.0")
    shop.answer(job_id)
    job = shop.until(job_id, "done")
    assert job["result"]["data"]["results"] == [
        "reserve t by 1.0.0",
        "pay t by 1.1.0",
        "charge t by 1.1.0",
    ]
    assert (job["version"], shop.ledger("t")) == ("1.1.0", ["reserve", "pay", "charge"])


def test_a_replayed_error_waits_until_the_other_branches_have_caught_up(own_shop):
    shop, go = own_shop, {"until": "go"}
    failing = [invoke("export", "other", fail=True, **go)]
    paying = [
        invoke("reserve", "u"),
        ["sleep", 0.2],
        invoke("charge", "u", **go),
        undo("refund", "u"),
    ]
    job_id = shop.order(["gather", failing, paying])
    shop.noted("u", "charge")
    shop.workflows.kill()
    shop.let_go("go")
    shop.serve(WORKFLOWS)
    assert shop.result(job_id)["error"]["code"] == "skill_error"
    assert shop.ledger("u") == ["reserve", "charge", "refund"]


def test_a_job_that_is_cancelled_while_its_skill_is_away_undoes_its_last_step(own_shop):
    shop = own_shop
    job_id = shop.order(
        invoke("charge", "v", until="go"), undo("refund", "v"), invoke("reserve", "v")
    )
    shop.noted("v", "charge")
    shop.workflows.kill()
    shop.gateway.request("DELETE", f"/v1/jobs/{job_id}", None, {"X-Timeout": "1.5"})
    shop.let_go("go")
    shop.serve(WORKFLOWS)
    shop.until(job_id, "cancelled")
    assert shop.ledger("v") == ["charge", "refund"]


def test_a_job_waits_while_the_undo_of_its_durable_step_does(shop):
    script = [invoke("reserve", "w"), undo("pay", "w"), invoke("pay", "other")]
    job_id = shop.order(["invoke", "inner", {"script": script}])
    first = shop.until(job_id, "waiting")["approval_id"]
    shop.cancel(job_id)
    eventually(lambda: shop.until(job_id, "waiting")["approval_id"] != first)
    shop.answer(job_id)
    shop.until(job_id, "cancelled")
    assert shop.ledger("w") == ["reserve", "pay"]


@pytest.mark.parametrize(("end", "listed"), [([], True), ([["fail"]], False)])
def test_what_a_plain_step_leaves_held_can_be_answered_if_the_job_succeeds(shop, end, listed):
    mark = f"x-{listed}"
    shop.result(shop.order(["invoke", "plain", {"script": [["try", "pay", {"mark": mark}]]}], *end))
    assert (mark in shop.gateway.get("/v1/approvals").text) is listed


@pytest.mark.parametrize("verb", ["invoke", "compensate"])
def test_an_oversize_call_is_the_skills_error_and_costs_no_compensation(shop, verb):
    mark = f"y-{verb}"
    job_id = shop.order(
        invoke("reserve", mark), undo("release", mark), ["oversize", verb, "refund"]
    )
    assert "too_large" in shop.result(job_id)["error"]["message"]
    assert shop.ledger(mark) == ["reserve", "release"]


def test_a_compensation_that_is_not_declared_fails_at_once(shop):
    job_id = shop.order(undo("releese", "z"), invoke("reserve", "z"))
    assert "depends_on does not name it" in shop.result(job_id)["error"]["message"]
    [listed] = [job for job in shop.gateway.get("/v1/jobs").json["jobs"] if job["id"] == job_id]
    assert (listed["message"], shop.ledger("z")) == ("It ended in skill_error.", [])
