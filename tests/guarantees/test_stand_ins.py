"""Who serves a drained stable version's calls, before any version is given its route."""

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
)
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow


def test_the_version_that_gained_an_instance_last_stands_in(module_mesh, gateway):
    stable = serve_stable(module_mesh, gateway, spec("latest"))
    for version in ("1.2.0", "1.0.1"):
        serve(module_mesh, gateway, spec("latest", version))
    stable.stop()
    assert served_by(gateway, "latest").keys() == {"1.0.1"}


def test_a_version_that_an_operator_took_out_does_not_stand_in(module_mesh, gateway):
    stable = serve_stable(module_mesh, gateway, spec("rejected"))
    serve(module_mesh, gateway, spec("rejected", "1.0.1"))
    split(gateway, "rejected", {"1.0.0": 90, "1.0.1": 10})
    split(gateway, "rejected", {"1.0.0": 100})
    stable.stop()
    assert served_by(gateway, "rejected").keys() == {"unavailable"}


def test_after_a_revert_a_call_that_only_the_drained_version_takes_is_unavailable(
    module_mesh, gateway
):
    def taking(*names):
        properties = {name: {"type": "string"} for name in names}
        return {"type": "object", "properties": properties, "additionalProperties": False}

    serve_stable(module_mesh, gateway, spec("weather", input_schema=taking("city")))
    newer = serve(
        module_mesh, gateway, spec("weather", "1.1.0", input_schema=taking("city", "day"))
    )
    promote(gateway, "weather", "1.1.0")
    newer.stop()
    assert gateway.invoke("weather", {"city": "Oslo"}).json["version"] == "1.0.0"
    error = gateway.invoke("weather", {"city": "Oslo", "day": "Monday"}).json["error"]
    assert (error["code"], error["retryable"]) == ("unavailable", True)
    assert gateway.invoke("weather", {"city": 7}).code == "invalid_arguments"


def test_a_rollout_is_aborted_as_soon_as_a_third_version_stands_in(module_mesh, gateway):
    stable = serve_stable(module_mesh, gateway, spec("patched"))
    # The canary gains its instance last, which must not make it the stand-in.
    for version in ("1.0.1", "1.1.0"):
        serve(module_mesh, gateway, spec("patched", version))
    start_rollout(gateway, "patched", "1.1.0", steps=[5, 100])
    stable.stop()
    eventually(lambda: rollout(gateway, "patched")["state"] == "aborted")
    assert served_by(gateway, "patched").keys() == {"1.0.1"}


def test_a_canary_serves_while_the_stable_version_restarts_and_its_rollout_goes_on(
    module_mesh, gateway
):
    stable = serve_stable(module_mesh, gateway, spec("restarted"))
    serve(module_mesh, gateway, spec("restarted", "1.1.0"))
    start_rollout(gateway, "restarted", "1.1.0", steps=[5, 100])
    stable.stop()
    assert served_by(gateway, "restarted").keys() == {"1.1.0"}
    stable.start()
    gateway.wait_for("restarted", "1.0.0")
    assert served_by(gateway, "restarted", 40)["1.0.0"] > 20
    status = rollout(gateway, "restarted")
    assert (status["state"], status["weight"]) == ("running", 5)


def test_a_breaking_canary_does_not_serve_for_a_drained_stable_version(module_mesh, gateway):
    stable = serve_stable(module_mesh, gateway, spec("renamed"))
    needs_more = {"type": "object", "properties": {"unit": {}}, "required": ["unit"]}
    serve(module_mesh, gateway, spec("renamed", "2.0.0", input_schema=needs_more))
    start_rollout(gateway, "renamed", "2.0.0", allow_breaking=True)
    stable.stop()
    assert served_by(gateway, "renamed", arguments={"unit": "c"}).keys() == {"unavailable"}
