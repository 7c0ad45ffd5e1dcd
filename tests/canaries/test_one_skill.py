"""Deadlines, first users, restarts, the watch after promotion, and a rollout's record."""

import signal

import pytest

from tests.canaries.scenario import (
    NEW,
    OLD,
    announced,
    deploy,
    deploy_pairs,
    in_turn,
    key_of,
    pair,
    post,
    send,
    send_while_running,
    served,
    spec,
    start,
    status,
    wait_for,
)
from tests.guarantees.scenario import wait_for_weights
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def skills(module_mesh, gateways):
    sound = ("quiet", "silent", "previewed", "numbered", "edited", "recorded")
    specs = [each for name in sound for each in pair(name, "answer_slowly")]
    specs += pair("watched", "crash_on_cue_slowly", "crash_on_cue")
    deploy_pairs(module_mesh, gateways, specs)


def test_a_quiet_skill_is_promoted_by_its_deadline(gateways, hook):
    # A pause stops the clock, so the calls are in time however busy the machine is.
    rollout = start(gateways, "quiet", steps=[50, 100], within="5s")
    assert post(gateways[0], "/v1/skills/quiet/rollout/pause").status == 200
    replies = []

    def has_twenty():
        replies.extend(send(gateways, "quiet", 4))
        return sum(reply.json["version"] == NEW for reply in replies) >= 20

    eventually(has_twenty)
    eventually(lambda: all(counted(gateway, "quiet") == len(replies) for gateway in gateways))
    post(gateways[1], "/v1/skills/quiet/rollout/resume")
    ended = wait_for(gateways, "quiet", state="promoted", weight=100)
    assert "could not rule out a rise in faults of up to" in ended["reason"]
    assert announced(hook, rollout, "promoted")["reason"] == ended["reason"]


def counted(gateway, name):
    evidence = status(gateway, name)["evidence"]
    return evidence["canary"]["count"] + evidence["stable"]["count"]


def test_a_skill_without_calls_is_aborted_at_its_deadline(gateways, hook):
    rollout = start(gateways, "silent", within="2s")
    ended = wait_for(gateways, "silent", state="aborted", weight=0)
    assert "0 of the 20 successes" in ended["reason"]
    assert announced(hook, rollout, "aborted")["skills"] == ["silent"]


def test_only_those_who_go_first_get_the_canary_until_a_resume(gateways, hook):
    rollout = start(gateways, "previewed", first=["role:beta", "user:ann", "caller:app1"])
    assert (rollout["state"], rollout["weight"]) == ("paused", 0)
    announced(hook, rollout, "paused")

    def got(by, user=None):
        headers = {"X-User-Id": user} if user else {}
        return served(
            in_turn(gateways, 8, lambda g, _: g.invoke("previewed", {}, headers, key=key_of(by)))
        )

    assert [got("tester"), got("app1"), got("app0", "ann")] == [{NEW}] * 3
    assert [got("app0"), got("app0", "bob")] == [{OLD}] * 2
    resumed = post(gateways[1], f"/v1/rollouts/{rollout['id']}/resume").json
    assert (resumed["state"], resumed["weight"]) == ("running", 5)


def test_a_version_that_breaks_after_promotion_fails_no_read_and_is_undone(
    gateways, module_mesh, hook
):
    rollout = start(gateways, "watched", steps=[50, 100], soak=0)
    ended, _ = send_while_running(gateways, "watched", 40)
    assert ended["state"] == "promoted", ended["reason"]
    assert wait_for(gateways, "watched", state="promoted")["watched_until"]
    cues = [module_mesh.folder / f"watched@{version}" for version in (OLD, NEW)]

    # An outage fails on both versions, and so says nothing about the new one.
    for cue in cues:
        cue.touch()
    assert served(send(gateways, "watched", 40)).isdisjoint({OLD, NEW})
    for cue in cues:
        cue.unlink()
    eventually(lambda: served(send(gateways, "watched", 20)) == {NEW})
    assert status(gateways[0], "watched")["state"] == "promoted"

    cues[1].touch()
    assert served(send(gateways, "watched", 30)) == {OLD}
    wait_for(gateways, "watched", state="rolled_back", weight=0)
    assert gateways[1].weights("watched") == {OLD: 100}
    assert "The promotion is undone" in announced(hook, rollout, "rolled_back")["reason"]


def test_a_canary_whose_only_instance_restarts_is_kept(gateways, module_mesh):
    specs = [spec("restarted", effect="write")]
    deploy(module_mesh, gateways, specs, "old")
    wait_for_weights(gateways[0], "restarted", {OLD: 100})
    canary = deploy(module_mesh, gateways, specs, "new")
    start(gateways, "restarted", steps=[50, 100], soak=3600)
    # Its successor has loaded already, so the gap is short however busy the machine is.
    gate = module_mesh.folder / "gate"
    successor = deploy(module_mesh, [], specs, "new", gate=gate)
    successor.wait_until(gate.exists)
    canary.signal(signal.SIGTERM)
    for gateway in gateways:
        eventually(lambda: "no healthy instance" in status(gateway, "restarted")["reason"])  # noqa: B023
    assert served(send(gateways, "restarted", 40)) == {OLD}
    gate.unlink()
    eventually(lambda: served(send(gateways, "restarted", 20)) == {OLD, NEW})
    found = wait_for(gateways, "restarted", state="running", weight=50)
    assert found["evidence"]["signals"][0]["canary"]["bad"] == 0


def test_a_version_is_drawn_among_its_weighted_builds(gateways):
    def got(version):
        return served(send(gateways, "numbered", 40, version=version))

    assert got("1.0.0") == {OLD}
    start(gateways, "numbered", steps=[50, 100], soak=3600)
    assert [got("1.0.0"), got(OLD), got(NEW)] == [{OLD, NEW}, {OLD}, {NEW}]
    post(gateways[0], "/v1/skills/numbered/rollout/promote")
    wait_for(gateways, "numbered", state="promoted")
    assert got("1.0.0") == {NEW}


def test_an_edit_of_a_route_that_has_moved_on_is_refused(gateways):
    path = "/v1/skills/edited"
    stale = gateways[0].get(f"{path}/route").json["revision"]
    rollout = start(gateways, "edited", revision=stale, reason="A fix.")
    edits = [
        ("PUT", f"{path}/route", {"weights": {OLD: 100}}),
        ("POST", f"{path}/rollout", {"version": NEW}),
        ("DELETE", path, {"force": True}),
        *(("POST", f"{path}/{verb}", {}) for verb in ("undo", "disable", "enable")),
        *(
            ("POST", f"{prefix}/{verb}", {})
            for prefix in (f"{path}/rollout", f"/v1/rollouts/{rollout['id']}")
            for verb in ("pause", "resume", "promote", "abort")
        ),
    ]
    for method, target, body in edits:
        reply = gateways[1].request(method, target, body | {"revision": stale})
        assert (reply.code, "has moved on" in reply.text) == ("conflict", True), target
    route = gateways[1].get(f"{path}/route").json
    assert (route["revision"], route["reason"]) == (rollout["revision"], "A fix.")
    assert post(gateways[1], f"{path}/rollout/abort", revision=route["revision"]).status == 200


def test_a_record_keeps_each_change_after_a_later_rollout(gateways):
    first = start(gateways, "recorded")
    path = f"/v1/rollouts/{first['id']}"
    for number, verb in enumerate(("pause", "resume", "promote")):
        assert post(gateways[number % 2], f"{path}/{verb}").status == 200
    assert post(gateways[1], "/v1/skills/recorded/undo", reason="Too early.").status == 200
    wait_for(gateways, "recorded", state="rolled_back")
    second = start(gateways, "recorded")

    def events():
        return [(each["event"], each["action"]) for each in gateways[0].get(path).json["history"]]

    by_commands = [(kind, "rollout") for kind in ("started", "paused", "resumed", "promoted")]
    eventually(lambda: events() == [*by_commands, ("rolled_back", "undo")])
    assert "Too early." in gateways[1].get(path).json["reason"]
    listed = gateways[0].get("/v1/rollouts?skill=recorded").json["rollouts"]
    assert [(each["id"], each["state"]) for each in listed] == [
        (second["id"], "running"),
        (first["id"], "rolled_back"),
    ]
    assert post(gateways[0], f"{path}/abort").code == "conflict"
    assert gateways[0].get(path, key=key_of("owner")).code == "not_found"
    assert post(gateways[0], f"/v1/rollouts/{second['id']}/abort", "owner").code == "not_found"
    assert gateways[0].get("/v1/rollouts", key=key_of("app0")).json == {"rollouts": []}
