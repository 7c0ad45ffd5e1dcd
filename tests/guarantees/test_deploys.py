"""Which version gets the route after the stable one has drained, with no operator's command."""

import signal

import pytest

from tests.guarantees.scenario import (
    promote,
    rollout,
    serve,
    serve_stable,
    served_by,
    spec,
    split,
    start_rollout,
    wait_for_weights,
)
from tests.support.probes import runs
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def gateway(module_mesh):
    return module_mesh.gateway("--stand-in-seconds", "3")


def last_change(gateway, name):
    return gateway.get(f"/v1/skills/{name}/history").json["history"][-1]


def outlast_a_stand_in(mesh, gateway, name):
    """Deploys another skill from start to end. Any earlier stand-in's time is then up too."""
    old = serve_stable(mesh, gateway, spec(name))
    serve(mesh, gateway, spec(name, "1.0.1"))
    old.signal(signal.SIGTERM)
    wait_for_weights(gateway, name, {"1.0.1": 100})


def test_a_deploy_loses_no_call_and_takes_only_the_drained_versions_share(module_mesh, gateway):
    old = serve_stable(module_mesh, gateway, spec("send", effect="write"))
    serve(module_mesh, gateway, spec("send", "1.1.0", "write"))
    split(gateway, "send", {"1.0.0": 90, "1.1.0": 10})
    serve(module_mesh, gateway, spec("send", "1.0.1", "write"))
    old.signal(signal.SIGTERM)
    codes = set()

    def deployed():
        codes.add(gateway.invoke("send").code)
        return "1.0.0" not in gateway.weights("send")

    eventually(deployed)
    assert codes == {"success"}
    assert gateway.weights("send") == {"1.0.1": 90, "1.1.0": 10}


def test_undo_takes_a_deploy_back_once_the_earlier_version_runs_again(module_mesh, gateway):
    old = serve_stable(module_mesh, gateway, spec("undone"))
    serve(module_mesh, gateway, spec("undone", "1.0.1"))
    old.stop()
    wait_for_weights(gateway, "undone", {"1.0.1": 100})
    refused = gateway.request("POST", "/v1/skills/undone/undo")
    assert (refused.code, "no healthy instance" in refused.text) == ("conflict", True)

    old.start()
    gateway.wait_for("undone", "1.0.0")
    assert served_by(gateway, "undone").keys() == {"1.0.1"}
    assert gateway.request("POST", "/v1/skills/undone/undo").status == 200
    wait_for_weights(gateway, "undone", {"1.0.0": 100})
    assert served_by(gateway, "undone").keys() == {"1.0.0"}


def test_deploying_the_earlier_version_again_reverts_a_compatible_change(module_mesh, gateway):
    old = serve_stable(module_mesh, gateway, spec("reverted"))
    new = serve(module_mesh, gateway, spec("reverted", "1.1.0"))
    old.stop()
    wait_for_weights(gateway, "reverted", {"1.1.0": 100})
    old.start()
    gateway.wait_for("reverted", "1.0.0")
    new.stop()
    assert served_by(gateway, "reverted").keys() == {"1.0.0"}
    wait_for_weights(gateway, "reverted", {"1.0.0": 100})


def test_a_restart_never_sends_calls_back_over_a_breaking_change(module_mesh, gateway):
    def refund(version, unit, required):
        properties = {"amount": {"type": "number", "description": f"In {unit}."}, "id": {}}
        schema = {"type": "object", "properties": properties, "required": required}
        return spec("refund", version, "write", input_schema=schema)

    # The earlier version accepts every call that the later one does.
    serve_stable(module_mesh, gateway, refund("1.0.0", "cents", []))
    dollars = serve(module_mesh, gateway, refund("2.0.0", "dollars", ["amount"]))
    promote(gateway, "refund", "2.0.0", allow_breaking=True)
    fifty = {"id": "fifty", "amount": 50}
    dollars.stop()
    assert served_by(gateway, "refund", arguments=fifty).keys() == {"unavailable"}
    outlast_a_stand_in(module_mesh, gateway, "beside_refund")
    assert gateway.invoke("refund", fifty).code == "unavailable"
    assert (gateway.weights("refund"), runs(module_mesh, "fifty")) == ({"2.0.0": 100}, [])

    dollars.start()
    gateway.wait_for("refund", "2.0.0")
    assert served_by(gateway, "refund", arguments=fifty).keys() == {"2.0.0"}


def test_a_stand_in_whose_calls_all_fault_never_gets_the_route(module_mesh, gateway):
    stable = serve_stable(module_mesh, gateway, spec("post", effect="write"))
    serve(module_mesh, gateway, spec("post", "1.0.1", "write", {"end": "crash"}))
    stable.signal(signal.SIGTERM)
    eventually(lambda: gateway.invoke("post").code == "skill_crashed")
    assert served_by(gateway, "post", 5).keys() == {"skill_crashed"}
    outlast_a_stand_in(module_mesh, gateway, "beside_post")
    assert gateway.weights("post") == {"1.0.0": 100}
    assert "all of its calls have faulted" in gateway.process.log

    stable.popen.wait(60)
    stable.start()
    gateway.wait_for("post", "1.0.0")
    assert served_by(gateway, "post").keys() == {"1.0.0"}


def test_a_version_deployed_during_a_rollout_gets_the_route_and_ends_it(module_mesh, gateway):
    stable = serve_stable(module_mesh, gateway, spec("patched"))
    serve(module_mesh, gateway, spec("patched", "1.1.0"))
    start_rollout(gateway, "patched", "1.1.0", steps=[5, 100])
    serve(module_mesh, gateway, spec("patched", "1.0.1"))
    stable.stop()
    assert served_by(gateway, "patched", 40)["1.0.1"] > 20
    wait_for_weights(gateway, "patched", {"1.0.1": 100})
    assert rollout(gateway, "patched")["state"] == "aborted"
    assert served_by(gateway, "patched").keys() == {"1.0.1"}


@pytest.mark.parametrize(("name", "shadow"), [("at_five", False), ("at_zero", True)])
def test_a_rollout_whose_stable_version_stays_away_ends_as_an_unjudged_deploy(
    module_mesh, gateway, name, shadow
):
    stable = serve_stable(module_mesh, gateway, spec(name))
    serve(module_mesh, gateway, spec(name, "1.1.0"))
    start_rollout(gateway, name, "1.1.0", steps=[5, 100], shadow=shadow)
    stable.stop()
    assert served_by(gateway, name).keys() == {"1.1.0"}
    wait_for_weights(gateway, name, {"1.1.0": 100})
    status = rollout(gateway, name)
    assert (status["state"], "unjudged" in status["reason"]) == ("promoted", True)
    assert last_change(gateway, name)["reason"] == status["reason"]
