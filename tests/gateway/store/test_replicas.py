"""Two gateways on one PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.probes import (
    metric,
    runs,
    serve_probes,
    tool_call,
    wait_for_probes,
    wait_for_run,
)
from tools.harness.postgres import Postgres
from tools.harness.processes import eventually


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as started:
        yield started


@pytest.fixture(scope="module")
def gateways(postgres, module_mesh):
    serve_probes(module_mesh)
    # Started together, so that both find the database empty.
    pair = [module_mesh.gateway(store=postgres.url, wait=False) for _ in range(2)]
    for gateway in pair:
        gateway.wait_until_ready()
    serve_probes(module_mesh, version="1.1.0")
    for gateway in pair:
        wait_for_probes(gateway, "1.1.0")
    return pair


def keyed(gateway, key, skill="send", **arguments):
    return gateway.invoke(skill, {"id": key, **arguments}, {"Idempotency-Key": key})


def answer(gateway, held, approve=True):
    return gateway.request(
        "POST", f"/v1/approvals/{held.json['error']['approval_id']}", {"approve": approve}
    )


def test_a_repeat_gets_the_first_result_from_any_replica(gateways, module_mesh):
    first = keyed(gateways[0], "once", a=1, b=2)
    assert first.data["key"]
    assert keyed(gateways[1], "once", b=2, a=1).json == first.json
    assert keyed(gateways[1], "once", a=2).code == "idempotency_conflict"
    assert len(runs(module_mesh, "once")) == 1
    assert keyed(gateways[1], "once", "look").code == "success"


def test_of_many_at_once_one_runs_and_the_rest_conflict(gateways, module_mesh):
    with ThreadPoolExecutor(12) as threads:
        calls = [
            threads.submit(keyed, gateways[n % 2], "race", until="race-over") for n in range(12)
        ]
        eventually(lambda: sum(call.done() for call in calls) == 11)
        module_mesh.write("race-over", "")
    assert sorted(call.result().code for call in calls) == ["idempotency_conflict"] * 11 + [
        "success"
    ]
    assert len(runs(module_mesh, "race")) == 1


def test_a_call_that_never_ran_does_not_use_its_key_up(gateways):
    gateways[0].request("POST", "/v1/skills/send/disable")
    assert keyed(gateways[0], "later").code == "unavailable"
    gateways[0].request("POST", "/v1/skills/send/enable")
    assert keyed(gateways[0], "later").code == "success"


def test_a_tool_calls_id_is_not_a_key_but_the_requests_header_is(gateways, module_mesh):
    body = {"tool_calls": [tool_call("send", {"id": "batch"}, "call_0")] * 2}
    for headers, total in (
        ({}, 2),
        ({}, 4),
        ({"Idempotency-Key": "b"}, 6),
        ({"Idempotency-Key": "b"}, 6),
    ):
        gateways[0].request("POST", "/v1/tool_calls", body, headers)
        assert len(runs(module_mesh, "batch")) == total


def test_two_approvals_at_once_cause_one_run(gateways, module_mesh):
    held = gateways[0].invoke("pay", {"id": "bill"})
    assert (held.json["status"], runs(module_mesh, "bill")) == ("blocked", [])
    with ThreadPoolExecutor(8) as threads:
        codes = list(threads.map(lambda gateway: answer(gateway, held).code, gateways * 4))
    assert sorted(codes) == ["not_found"] * 7 + ["success"]
    assert len(runs(module_mesh, "bill")) == 1


def test_a_call_held_twice_under_one_key_runs_once(gateways, module_mesh):
    first, second = (keyed(gateway, "held", "pay") for gateway in gateways)
    assert answer(gateways[0], first).data == keyed(gateways[1], "held", "pay").data
    assert answer(gateways[0], second).code == "not_found"
    assert len(runs(module_mesh, "held")) == 1


def test_an_approval_is_void_once_declined_or_its_version_is_withdrawn(gateways, module_mesh):
    gateway = gateways[0]
    declined, stale = (gateway.invoke("pay", {"id": "void"}) for _ in range(2))
    assert [answer(gateway, declined, yes).code for yes in (False, True)] == [
        "forbidden",
        "not_found",
    ]
    gateway.split("pay", {"1.1.0": 100})
    assert "out of service" in answer(gateway, stale).text
    assert runs(module_mesh, "void") == []


def test_a_pin_made_on_one_replica_holds_on_the_other(gateways):
    first, second = gateways
    first.split("look", {"1.0.0": 50, "1.1.0": 50})
    shown = {
        s: "look, as version 1.1.0" in first.get(f"/v1/tools?session={s}").text
        for s in "abcdefghijkl"
    }
    first.split("look", {"1.0.0": 1, "1.1.0": 99})
    eventually(lambda: second.weights("look")["1.0.0"] == 1)
    assert {s: second.invoke("look", session=s).json["version"] == "1.1.0" for s in shown} == shown


def test_a_gateway_killed_mid_write_leaves_one_run_and_its_audit_row(
    gateways, module_mesh, postgres
):
    doomed = module_mesh.gateway(store=postgres.url)
    done = keyed(doomed, "before")
    with ThreadPoolExecutor() as threads:
        threads.submit(keyed, doomed, "cut", until="go")
        wait_for_run(module_mesh, "cut")
        doomed.process.kill()
    module_mesh.write("go", "")
    wait_for_run(module_mesh, "cut", "end")
    eventually(lambda: keyed(gateways[0], "cut", until="go").code == "outcome_unknown")
    assert len(runs(module_mesh, "cut")) == 1
    assert keyed(gateways[0], "before").json == done.json
    started = gateways[1].get("/v1/audit?outcome=started").json["records"]
    assert {"id": "cut", "until": "go"} in [record["arguments"] for record in started]


def test_with_the_store_down_reads_work_and_writes_are_refused_before_they_run(
    gateways, module_mesh, postgres
):
    gateway = gateways[0]
    gateway.split("look", {"1.0.0": 50, "1.1.0": 50})
    postgres.stop()
    try:
        shown = gateway.get("/v1/tools?session=down").text
        version = gateway.invoke("look", {"id": "in-the-dark"}, session="down").json["version"]
        assert f"look, as version {version}" in shown
        assert keyed(gateway, "read", "look").code == "success"
        for reply in (
            keyed(gateway, "refused"),
            gateway.invoke("send", {"id": "refused"}),
            gateway.invoke("pay"),
        ):
            assert (reply.code, reply.json["error"]["retryable"]) == ("unavailable", True)
        assert runs(module_mesh, "refused") == []
        assert metric(gateway, "skillway_store_up") == 0
    finally:
        postgres.start()
    eventually(lambda: keyed(gateway, "refused").code == "success")
    eventually(lambda: "in-the-dark" in gateway.get("/v1/audit?skill=look").text)
