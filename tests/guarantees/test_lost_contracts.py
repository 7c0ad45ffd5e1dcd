"""A version keeps its contract when Consul forgets it, even with no weight and no instance."""

import signal
import urllib.error
import urllib.request

import pytest

from tests.guarantees.scenario import serve, serve_stable, spec, start
from tests.support.probes import ask_consul, runs
from tools.harness.mesh import Mesh
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

ORIGINAL = spec("pay", "1.1.0", "write", description="Takes cents.")
CHANGED = ORIGINAL | {"description": "Takes dollars."}


@pytest.fixture
def mesh(tmp_path):
    with Mesh(tmp_path) as own:
        yield own


@pytest.fixture
def gateway(mesh):
    gateway = mesh.gateway()
    serve_stable(mesh, gateway, spec("pay", effect="write"))
    return gateway


@pytest.fixture(params=["restored", "empty"])
def lose_contract(request, mesh, gateway):
    """1.1.0 has run and stopped. Calling this makes Consul forget that."""
    with urllib.request.urlopen(f"http://{mesh.consul.address}/v1/snapshot", timeout=30) as reply:
        snapshot = reply.read()
    serve(mesh, gateway, ORIGINAL).stop()

    def lose():
        if request.param == "restored":
            ask_consul(mesh.consul, "snapshot", snapshot)
        else:
            mesh.consul.stop()
            mesh.consul.start()
            mesh.consul.wait_for_leader()

    return lose


def stored_contract(mesh):
    try:
        return ask_consul(mesh.consul, f"kv/{mesh.name}/v1/contracts/pay/1.1.0")[0]["Value"]
    except urllib.error.HTTPError:
        return None


def test_a_lost_contract_comes_back_and_a_changed_one_is_refused(mesh, lose_contract):
    original = stored_contract(mesh)
    lose_contract()
    assert eventually(lambda: stored_contract(mesh), what="the contract") == original
    changed = start(mesh, CHANGED)
    assert changed.popen.wait(60) == 1
    assert "already registered with another contract" in changed.log


@pytest.mark.parametrize("away", ["frozen", "stopped"])
def test_a_changed_contract_that_reaches_consul_first_is_never_served(
    mesh, gateway, lose_contract, away
):
    original = stored_contract(mesh)
    if away == "frozen":
        gateway.process.signal(signal.SIGSTOP)
    else:
        gateway.process.stop()
    lose_contract()
    changed = start(mesh, CHANGED)
    changed.wait_until(lambda: "Serving " in changed.log)
    assert stored_contract(mesh) != original
    if away == "frozen":
        gateway.process.signal(signal.SIGCONT)
    else:
        gateway.process.start()
    gateway.wait_until_ready()

    def call():
        return gateway.invoke("pay", {"id": "named"}, version="1.1.0").code

    def noticed():
        call()
        return runs(mesh, "named") or "with a changed contract" in gateway.process.log

    eventually(noticed)
    # A version with no weight and no instance of its own is not listed.
    assert (call(), runs(mesh, "named")) == ("unknown_skill", [])
    eventually(lambda: stored_contract(mesh) == original, what="the original contract")
    serve(mesh, gateway, ORIGINAL)
    assert {call() for _ in range(10)} == {"success"}
    assert changed.pid not in runs(mesh, "named")
