"""Two gateways whose store is behind PgBouncer in transaction mode."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.probes import runs, serve_probes, wait_for_probes
from tests.support.system_programs import system_program
from tools.harness.pgbouncer import pgbouncer
from tools.harness.postgres import Postgres
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store():
    program = system_program("pgbouncer", "pgbouncer")
    with Postgres() as postgres, pgbouncer(program, postgres.url) as url:
        yield url


@pytest.fixture(scope="module")
def gateways(store, module_mesh):
    serve_probes(module_mesh)
    # Started together, so that both migrate the empty database.
    pair = [module_mesh.gateway(store=store, wait=False) for _ in range(2)]
    for gateway in pair:
        gateway.wait_until_ready()
        wait_for_probes(gateway)
    return pair


def at_once(gateways, calls, call):
    with ThreadPoolExecutor(8) as threads:
        return list(threads.map(lambda n: call(gateways[n % 2], n), range(calls)))


def test_keyed_writes_each_run_once(gateways, module_mesh):
    def write(gateway, number):
        return gateway.invoke("send", {"id": f"w{number}"}, {"Idempotency-Key": f"w{number}"})

    first = at_once(gateways, 300, write)
    assert [reply.code for reply in first] == ["success"] * 300
    assert [r.data for r in at_once(gateways[::-1], 300, write)] == [r.data for r in first]
    assert {len(runs(module_mesh, f"w{number}")) for number in range(300)} == {1}


def test_calls_held_on_one_gateway_are_approved_on_the_other(gateways, module_mesh):
    held = at_once(gateways, 40, lambda gateway, n: gateway.invoke("pay", {"id": f"p{n}"}))
    assert len(gateways[0].get("/v1/approvals").json["approvals"]) == 40

    def approve(gateway, number):
        approval = held[number].json["error"]["approval_id"]
        return gateway.request("POST", f"/v1/approvals/{approval}", {"approve": True}).code

    assert at_once(gateways[::-1], 40, approve) == ["success"] * 40
    assert {len(runs(module_mesh, f"p{number}")) for number in range(40)} == {1}


def test_a_rollout_is_promoted_and_audited(gateways, module_mesh):
    serve_probes(module_mesh, "--only", "send", version="1.1.0")
    for gateway in gateways:
        gateway.wait_for("send", "1.1.0")
    body = {"version": "1.1.0", "steps": [50, 100], "soak": 0}
    assert gateways[0].request("POST", "/v1/skills/send/rollout", body).status == 200

    def ended():
        codes = at_once(gateways, 40, lambda gateway, _: gateway.invoke("send").code)
        if set(codes) != {"success"}:
            pytest.fail(f"Calls failed: {codes}")
        status = gateways[0].get("/v1/skills/send/rollout").json
        return status["state"] != "running" and status

    status = eventually(ended, 180, "the rollout's end")
    assert status["state"] == "promoted", status["reason"]
    audit = "/v1/audit?kind=route&skill=send&outcome=rollout"
    eventually(lambda: len(gateways[1].get(audit).json["records"]) >= 2)
    assert not any("The store failed" in gateway.process.log for gateway in gateways)
