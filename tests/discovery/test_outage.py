"""Consul goes away, or comes back empty."""

import base64
import signal
import sqlite3

import pytest

from skillway.contracts import documents
from tests.support.probes import ask_consul, metric, probed_gateway, serve_probes, wait_for_probes
from tools.harness.mesh import Mesh
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def mesh(tmp_path):
    with Mesh(tmp_path) as own:
        yield own


def stored_route(consul, key):
    return documents.decode_route(base64.b64decode(ask_consul(consul, key)[0]["Value"]))


def restart_empty(consul):
    consul.stop()
    consul.start()
    consul.wait_for_leader()


def test_a_gateway_is_not_ready_until_it_has_a_first_snapshot(mesh):
    mesh.consul.stop()
    gateway = mesh.gateway(wait=False)
    gateway.process.wait_until(lambda: "Cannot reach Consul" in gateway.process.log)
    eventually(lambda: "Gateway on" in gateway.process.log)
    assert (gateway.get("/healthz").status, gateway.get("/readyz").status) == (200, 503)
    assert gateway.invoke("look").code == "unavailable"
    restart_empty(mesh.consul)
    gateway.wait_until_ready()
    assert gateway.process.log.count("Cannot reach Consul") == 1


def test_a_gateway_serves_through_an_outage_and_can_start_during_it(mesh):
    gateway, _ = probed_gateway(mesh)
    gateway.split("look", {"1.0.0": 100})
    assert gateway.invoke("send").code == "success"
    mesh.consul.stop()
    eventually(lambda: metric(gateway, "skillway_consul_up") == 0)
    assert gateway.invoke("send").code == "success"
    assert gateway.request("POST", "/v1/skills/look/undo").code == "unavailable"
    gateway.process.kill()
    late = mesh.gateway()
    assert late.invoke("send").code == "success"
    restart_empty(mesh.consul)
    eventually(lambda: metric(late, "skillway_consul_up") == 1)
    serve_probes(mesh)
    late.wait_for("send", instances=2)


def test_routes_survive_an_empty_restart_even_if_a_later_version_registers_first(mesh):
    gateway, [stable] = probed_gateway(mesh)
    serve_probes(mesh, version="2.0.0")
    wait_for_probes(gateway, "2.0.0")
    gateway.split("look", {"1.0.0": 90, "2.0.0": 10})
    gateway.process.kill()
    stable.signal(signal.SIGSTOP)
    restart_empty(mesh.consul)
    eventually(lambda: ask_consul(mesh.consul, "catalog/service/skillway-send"))

    gateway = mesh.gateway()
    assert gateway.weights("look") == {"1.0.0": 90, "2.0.0": 10}
    assert gateway.weights("send") == {"1.0.0": 100}
    assert gateway.invoke("send").code == "unavailable"
    stable.signal(signal.SIGCONT)
    wait_for_probes(gateway)
    assert {gateway.invoke("send").json["version"] for _ in range(50)} == {"1.0.0"}
    # One that remembers nothing shows that Consul has the routes and contracts again.
    gateway.process.stop()
    assert mesh.gateway(store="new.db").weights("look") == {"1.0.0": 90, "2.0.0": 10}


def test_a_stale_snapshot_does_not_bring_an_old_route_back(mesh):
    current, _ = probed_gateway(mesh)
    serve_probes(mesh, version="2.0.0")
    wait_for_probes(current, "2.0.0")
    current.split("look", {"1.0.0": 50, "2.0.0": 50})
    with sqlite3.connect(mesh.folder / "store.db") as store:
        store.execute("VACUUM INTO ?", [str(mesh.folder / "stale.db")])
    current.split("look", {"1.0.0": 100})

    # The stale one gets to the empty Consul first.
    current.process.signal(signal.SIGSTOP)
    restart_empty(mesh.consul)
    stale = mesh.gateway(store="stale.db")
    assert stale.weights("look") == {"1.0.0": 50, "2.0.0": 50}
    current.process.signal(signal.SIGCONT)
    # Consul is asked, since the gateway on the copy of the store gives way within seconds.
    key = "kv/skillway/v1/routes/look/current"
    eventually(lambda: stored_route(mesh.consul, key).weights == {"1.0.0": 100})
    assert current.get("/v1/skills/look/route").json["revision"] == 3
