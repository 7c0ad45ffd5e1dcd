"""Replays and shadows, which find a changed answer before any caller gets one."""

import json
import signal

import pytest

from tests.canaries.scenario import (
    NEW,
    OLD,
    announced,
    deploy,
    deploy_pairs,
    key_of,
    pair,
    post,
    record,
    send,
    send_while_running,
    served,
    spec,
    start,
    status,
    wait_for,
    wait_until_recorded,
)
from tests.guarantees.scenario import wait_for_weights
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

WITH_SECRET = {"type": "object", "properties": {"card": {"type": "string", "writeOnly": True}}}


@pytest.fixture(scope="module", autouse=True)
def skills(module_mesh, gateways):
    specs = [
        *pair("long_sound", "noisy", "noisy"),
        *pair("long_wrong", "noisy", "noisy_and_wrong"),
        *pair("long_accepted", "noisy", "noisy_and_wrong"),
        *pair("shadowed", "noisy", "noisy_and_wrong"),
        *pair("crashing", new="crash"),
        *pair("mixed_read", "whose", "whose"),
        *pair("mixed_write", effect="write"),
        *pair("mixed_secret", input_schema=WITH_SECRET),
        *pair("mixed_held", confirm=True),
    ]
    deploy_pairs(module_mesh, gateways, specs)


@pytest.fixture(scope="module")
def long_replays(gateways):
    """They take 20 s each, and so run side by side."""
    options = {"long_sound": {}, "long_wrong": {}, "long_accepted": {"accept": ["output.total"]}}
    for name in options:
        record(gateways, name, 200)
    return {name: start(gateways, name, replay=200, **more) for name, more in options.items()}


def test_a_replay_finds_a_field_that_is_wrong_in_one_of_ten_answers(gateways, long_replays, hook):
    assert served(send(gateways, "long_wrong", 100)) == {OLD}
    paused = wait_for(gateways, "long_wrong", state="paused", weight=0)
    assert paused["changed"] == [{"skill": "long_wrong", "path": "output.total"}]
    assert "differently in output.total." in paused["reason"]
    told = announced(hook, paused, "paused")
    kept = gateways[0].get(f"/v1/rollouts/{paused['id']}").text
    assert "a private result" not in json.dumps([paused, told, kept])

    assert post(gateways[1], "/v1/skills/long_wrong/rollout/resume").status == 200
    resumed = wait_for(gateways, "long_wrong", state="running", weight=5)
    assert resumed["replay"]["replayed"] == 200


def test_noise_does_not_pause_a_sound_version(gateways, long_replays):
    report = wait_for(gateways, "long_sound", state="running", weight=5)["replay"]
    assert report["replayed"] == 200
    assert {field["path"] for field in report["fields"]} == {
        "output.at",
        "output.id",
        "output.cached",
    }


def test_an_accepted_field_may_change(gateways, long_replays):
    report = wait_for(gateways, "long_accepted", state="running", weight=5)["replay"]
    assert (report["fields"][0]["path"], report["fields"][0]["only_canary"]) == ("output.total", 20)


def test_a_shadow_pauses_for_the_changed_field_and_no_noisy_one(gateways):
    start(gateways, "shadowed", shadow=True, soak=3600)
    paused, replies = send_while_running(gateways, "shadowed")
    assert (paused["state"], served(replies)) == ("paused", {OLD})
    assert paused["changed"] == [{"skill": "shadowed", "path": "output.total"}]
    resumed = post(gateways[1], "/v1/skills/shadowed/rollout/resume").json
    assert (resumed["state"], resumed["accept"]) == ("running", ["shadowed output.total"])


def test_a_canary_that_crashes_in_a_replay_is_rolled_back(gateways):
    record(gateways, "crashing", 40)
    start(gateways, "crashing", replay=200)
    ended = wait_for(gateways, "crashing", state="rolled_back", step=0)
    assert "faults" in ended["reason"]


def test_a_replay_runs_as_the_recorded_caller_and_names_what_it_leaves_out(gateways, module_mesh):
    for _ in range(3):
        gateways[0].invoke(
            "mixed_read", {"q": "a private argument"}, {"X-User-Id": "ann"}, key=key_of("app1")
        )
    gateways[0].invoke("mixed_read", {"q": "x" * 200_000})
    gateways[1].invoke("mixed_secret", {"card": "4111-1111"})
    wait_until_recorded(gateways, "mixed_read", 4)
    wait_until_recorded(gateways, "mixed_secret", 1)
    (calls := module_mesh.folder / "called-mixed_read").unlink()

    reply = post(gateways[1], "/v1/skills/mixed_*/replay", version="+new")
    assert (reply.json["replayed"], reply.json["changed"]) == (1, [])
    assert calls.read_text().splitlines() == ["app1 ann"] * 3
    assert {each["skill"]: each["reason"] for each in reply.json["left_out"]} == {
        "mixed_held": "it needs an approval",
        "mixed_read": "its arguments were cut",
        "mixed_secret": "its arguments are masked",
        "mixed_write": "it is not a read",
    }
    assert "a private argument" not in reply.text
    assert gateways[1].get("/v1/skills/mixed_read/rollout").code == "not_found"

    # The first replay's own calls are not replayed, and the step needs no live traffic.
    start(gateways, "mixed_*", replay=200)
    assert wait_for(gateways, "mixed_read", weight=5)["replay"]["replayed"] == 1
    post(gateways[0], "/v1/skills/mixed_read/rollout/abort")


@pytest.mark.parametrize(("path", "body"), [("rollout", {"replay": 10}), ("replay", {})])
def test_a_replay_without_a_read_skill_is_refused(gateways, path, body):
    reply = post(gateways[0], f"/v1/skills/mixed_write/{path}", version="+new", **body)
    assert (reply.code, "needs a read skill" in reply.text) == ("conflict", True), reply.text


def test_a_replay_waits_for_a_canary_that_restarts(gateways, module_mesh):
    specs = [spec("restarted")]
    deploy(module_mesh, gateways, specs, "old")
    wait_for_weights(gateways[1], "restarted", {OLD: 100})
    record(gateways, "restarted", 40)
    gate = module_mesh.folder / "gate"
    successor = deploy(module_mesh, [], specs, "new", gate=gate)
    canary = deploy(module_mesh, gateways, specs, "new")
    successor.wait_until(gate.exists)
    start(gateways, "restarted", replay=40)
    eventually(lambda: status(gateways[0], "restarted")["replay"]["replayed"])
    canary.signal(signal.SIGTERM)
    eventually(lambda: not any(gateway.healthy("restarted", NEW) for gateway in gateways))
    gate.unlink()
    report = wait_for(gateways, "restarted", state="running", weight=5)["replay"]
    assert (report["replayed"], report["left_out"]) == (40, [])
