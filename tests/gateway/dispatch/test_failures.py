"""Instances that die, freeze, crash, leave or are too busy."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from skillway import AsyncClient
from tests.support.probes import (
    metric,
    probed_gateway,
    runs,
    serve_probes,
    wait_for_probes,
    wait_for_run,
)
from tools.harness.ports import reserved_port
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow


def ejected(gateway, name):
    return sum(i["ejected"] for i in gateway.versions(name)["1.0.0"]["instances"])


@pytest.fixture(scope="module")
def three(module_mesh):
    return probed_gateway(module_mesh, instances=3)


def test_fifty_skill_errors_leave_the_breakers_closed(three):
    gateway, _ = three
    assert {gateway.invoke("send", {"refuse": "No."}).code for _ in range(50)} == {"skill_error"}
    assert ejected(gateway, "send") == 0


def test_an_instance_that_crashes_is_ejected_without_losing_a_read_and_comes_back(three):
    gateway, (sick, *_) = three
    eventually(
        lambda: gateway.invoke("look", {"crash": sick.pid}).data and ejected(gateway, "look")
    )
    eventually(lambda: gateway.invoke("look").data["pid"] == sick.pid)
    assert ejected(gateway, "look") == 0


def test_an_input_that_crashes_every_instance_shuts_nobody_out(three, module_mesh):
    gateway, _ = three
    for _ in range(8):
        assert gateway.invoke("look", {"crash": True}).code == "skill_crashed"
    assert ejected(gateway, "look") == 3
    assert gateway.invoke("look").code == "success"


def test_a_write_that_crashes_is_not_run_again(three, module_mesh):
    error = three[0].invoke("send", {"id": "crashing", "crash": True}).json["error"]
    assert (error["code"], error["retryable"]) == ("skill_crashed", False)
    assert len(runs(module_mesh, "crashing")) == 1


def test_write_is_not_resent_after_connection_drops(mesh):
    gateway, _ = probed_gateway(mesh, instances=2)
    assert gateway.invoke("send", {"id": "w", "die": True}).code == "outcome_unknown"
    assert len(runs(mesh, "w")) == 1
    assert gateway.invoke("look", {"die": True}).code == "unavailable"
    error = gateway.invoke("send").json["error"]
    assert (
        error["message"] == "send is not available right now. Please try again in a little while."
    )
    refused = gateway.request("PUT", "/v1/skills/send/route", {"weights": {"1.0.0": 100}})
    assert "no healthy instance" in refused.text


def test_each_call_follows_its_own_versions_effect(mesh):
    gateway, _ = probed_gateway(mesh, instances=2)
    for _ in range(2):
        serve_probes(mesh, version="2.0.0", PROBE_LOOK_EFFECT="write", wait=False)
    wait_for_probes(gateway, "2.0.0", 2)
    gateway.split("look", {"1.0.0": 50, "2.0.0": 50}, allow_breaking=True)
    for major, times in (("1", 2), ("2", 1)):
        assert (
            gateway.invoke("look", {"id": major, "crash": True}, version=major).code
            == "skill_crashed"
        )
        assert len(runs(mesh, major)) == times


def test_a_dead_versions_calls_go_to_a_compatible_one(mesh):
    gateway, _ = probed_gateway(mesh)
    canary = serve_probes(mesh, version="1.1.0")
    wait_for_probes(gateway, "1.1.0")
    gateway.split("send", {"1.0.0": 10, "1.1.0": 90})
    canary.kill()
    eventually(lambda: not gateway.healthy("send", "1.1.0"))
    assert {gateway.invoke("send").json["version"] for _ in range(20)} == {"1.0.0"}
    assert gateway.invoke("send", version="1.1.0").code == "unavailable"


def test_a_version_that_binds_a_dead_instances_port_gets_none_of_its_calls(mesh):
    listen = ("--listen", f"127.0.0.1:{reserved_port()}")
    dead = serve_probes(mesh, *listen)
    gateway = mesh.gateway()
    dead.kill()
    serve_probes(mesh, *listen, version="1.0.1")
    wait_for_probes(gateway, "1.0.1")
    # It crashed and did not drain, so 1.0.1 does not stand in either.
    assert {gateway.invoke("look", {"id": "x"}).code for _ in range(20)} == {"unavailable"}
    assert runs(mesh, "x") == []


def test_an_instance_that_leaves_finishes_its_calls_and_leaves_no_socket(mesh):
    gateway, [instance] = probed_gateway(mesh)
    port = int(gateway.versions("send")["1.0.0"]["instances"][0]["address"].split(":")[1])

    def sockets():
        connections = psutil.Process(gateway.process.pid).net_connections()
        return [c for c in connections if c.raddr and c.raddr.port == port]

    with ThreadPoolExecutor() as threads:
        calls = [
            threads.submit(gateway.invoke, s, {"id": s, "until": "go"})
            for s in ("look", "send", "threaded")
        ]
        for name in ("look", "send", "threaded"):
            wait_for_run(mesh, name)
        assert len(sockets()) == 1
        instance.signal(signal.SIGTERM)
        eventually(lambda: gateway.versions("send")["1.0.0"]["instances"] == [])
        mesh.write("go", "")
    assert [call.result().code for call in calls] == ["success"] * 3
    assert instance.popen.wait(60) == 0
    eventually(lambda: not sockets())
    assert metric(gateway, "skillway_calls_in_flight") == 0


def test_a_plain_deploy_needs_no_command_and_survives_a_restart_of_the_gateway(mesh):
    gateway, [old] = probed_gateway(mesh)
    old.stop()
    gateway.process.stop()
    serve_probes(mesh, version="1.0.1")
    gateway = mesh.gateway("--stand-in-seconds", "2")
    assert gateway.invoke("send").json["version"] == "1.0.1"
    eventually(lambda: gateway.weights("send") == {"1.0.1": 100})
    last = gateway.get("/v1/skills/send/history").json["history"][-1]
    assert "Every instance of 1.0.0 drained, and 1.0.1 has stood in" in last["reason"]


def test_a_gateway_that_drains_says_so_and_finishes_its_calls(mesh):
    gateway, _ = probed_gateway(mesh, "--drain-notice", "4")
    with ThreadPoolExecutor() as threads:
        call = threads.submit(gateway.invoke, "send", {"id": "w", "until": "go"})
        wait_for_run(mesh, "w")
        gateway.process.signal(signal.SIGTERM)
        eventually(lambda: gateway.get("/readyz").status == 503)
        gateway.process.wait_until(lambda: not listens(gateway))
        mesh.write("go", "")
    assert call.result().code == "success"
    assert gateway.process.popen.wait(60) == 0


def listens(gateway):
    try:
        return gateway.get("/healthz")
    except OSError:
        return False


async def test_a_slow_skill_is_refused_past_its_share_and_starves_no_other(mesh):
    config = mesh.write("config.yaml", "limits: {calls_in_flight: 160}")
    gateway, _ = probed_gateway(mesh, "--config", config)
    async with AsyncClient(gateway.grpc) as client:
        slow = asyncio.gather(
            *(client.invoke("threaded", {"id": "t", "until": "go"}) for _ in range(100))
        )
        # All of its threads are taken, and so is its half of the gateway.
        await asyncio.to_thread(eventually, lambda: len(runs(mesh, "t")) == 64)
        await asyncio.to_thread(
            eventually, lambda: metric(gateway, "skillway_calls_in_flight") == 80
        )
        refused = gateway.invoke("threaded")
        assert (refused.status, refused.code, refused.headers["Retry-After"]) == (
            429,
            "overloaded",
            "1",
        )
        assert gateway.invoke("quick_threaded").data == "done"
        mesh.write("go", "")
        assert {r.error.code if r.error else "success" for r in await slow} == {
            "success",
            "overloaded",
        }
