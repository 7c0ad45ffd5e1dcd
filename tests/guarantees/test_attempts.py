"""How often a call runs, and on which instances, when an attempt goes wrong."""

import time
from itertools import count

import pytest

from tests.guarantees.scenario import serve, serve_stable, spec, split
from tests.support.probes import runs
from tools.harness.processes import eventually


@pytest.mark.parametrize("keyed", [False, True], ids=["unkeyed", "keyed"])
@pytest.mark.parametrize(("end", "code"), [("crash", "skill_crashed"), ("die", "outcome_unknown")])
def test_a_write_does_not_follow_an_idempotent_canary_that_has_run(
    module_mesh, gateway, end, code, keyed
):
    name = f"book_{end}_{keyed}"
    serve_stable(module_mesh, gateway, spec(name, effect="write"))
    canary = serve(module_mesh, gateway, spec(name, "1.1.0", "idempotent", {"end": end}))
    split(gateway, name, {"1.0.0": 50, "1.1.0": 50})
    call_ids = (f"{name}-{number}" for number in count())

    def send(call_id):
        return gateway.invoke(name, {"id": call_id}, {"Idempotency-Key": call_id} if keyed else {})

    def reach_the_canary():
        reply = send(call_id := next(call_ids))
        return canary.pid in runs(module_mesh, call_id) and (call_id, reply)

    call_id, reply = eventually(reach_the_canary)
    assert runs(module_mesh, call_id) == [canary.pid]
    assert (reply.code, reply.json["error"]["retryable"]) == (code, False)
    assert "check before trying again" in reply.json["error"]["message"].lower()
    if keyed:
        split(gateway, name, {"1.0.0": 100})
        assert send(call_id).code == code
        assert runs(module_mesh, call_id) == [canary.pid]


def test_a_read_that_kills_two_processes_is_not_sent_to_a_third(module_mesh, gateway):
    serve_stable(module_mesh, gateway, spec("parse"), instances=3)
    error = gateway.invoke("parse", {"id": "deadly", "end": "die"}).json["error"]
    killed = runs(module_mesh, "deadly")
    assert (len(killed), error["retryable"]) == (2, False)
    assert gateway.invoke("parse").data["pid"] not in killed


@pytest.mark.parametrize(
    ("name", "timeout", "headers"),
    [
        pytest.param("search", 4, {}, id="the contract's deadline"),
        pytest.param("browse", 120, {"X-Timeout": "4"}, id="the caller's deadline"),
    ],
)
def test_a_read_that_hangs_is_also_sent_to_another_instance_after_half_its_deadline(
    module_mesh, gateway, name, timeout, headers
):
    serve_stable(module_mesh, gateway, spec(name, timeout=timeout), instances=2)
    sent_at = time.time()
    data = gateway.invoke(name, {"id": name, "hang_once": f"{name}-hung"}, headers).data
    hung, answered = runs(module_mesh, name)
    assert data["pid"] == answered != hung
    assert data["started_at"] - sent_at > 1.9
