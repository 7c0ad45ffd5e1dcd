"""One rollout over a build of 100 skills."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.canaries.scenario import (
    NEW,
    OLD,
    announced,
    deploy,
    in_turn,
    key_of,
    post,
    served,
    spec,
    start,
    status,
    wait_for,
)
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

NAMES = [f"hr_{number:03}" for number in range(100)]
WORKFLOW, NESTED, FRAGILE = NAMES[50], NAMES[10:14], NAMES[99]
SOUND = [name for name in NAMES if name not in (WORKFLOW, FRAGILE)]


def specs(sound, fragile):
    found = {name: spec(name, sound) for name in NAMES}
    found[WORKFLOW] = spec(WORKFLOW, "call_others", depends_on=dict.fromkeys(NESTED, "1"))
    found[FRAGILE] = spec(FRAGILE, fragile, "write")
    return list(found.values())


@pytest.fixture(scope="module", autouse=True)
def builds(module_mesh, gateways):
    # The old build is the slower, so that the new one never seems so by chance.
    deploy(module_mesh, gateways, specs("tell_build_slowly", "tell_build_slowly"), "old")
    eventually(lambda: all(weights(gateway) == [{OLD: 100}] for gateway in gateways))
    deploy(module_mesh, gateways, specs("tell_build", "crash"), "new")


@pytest.fixture(autouse=True)
def back_on_the_old_build(gateways):
    yield
    post(gateways[0], f"/v1/skills/{NAMES[0]}/rollout/abort")
    wait_for_all(gateways, {OLD: 100})


def weights(gateway):
    """The distinct weights of the skills, in one reading."""
    skills = gateway.get("/v1/skills").json["skills"]
    assert len(skills) == len(NAMES)
    found = ({v["version"]: v["weight"] for v in s["versions"] if v["weight"]} for s in skills)
    return [json.loads(text) for text in sorted({json.dumps(each) for each in found})]


def wait_for_all(gateways, expected):
    def check():
        assert [weights(gateway) for gateway in gateways] == [[expected]] * len(gateways)
        return True

    eventually(check)


def test_no_gateway_ever_shows_a_part_of_the_build_moved(gateways):
    done = Event()

    def watch(gateway):
        seen = set()
        while not done.is_set():
            seen.add(len(weights(gateway)))
        return seen

    with ThreadPoolExecutor() as pool:
        watchers = pool.map(watch, gateways)
        try:
            rollout = start(gateways, "hr_*")
            assert rollout["skills"] == rollout["uncalled"] == NAMES
            wait_for_all(gateways, {OLD: 95, NEW: 5})
            assert post(gateways[1], f"/v1/rollouts/{rollout['id']}/promote").status == 200
            wait_for_all(gateways, {NEW: 100})
            assert post(gateways[0], f"/v1/skills/{NAMES[42]}/undo").status == 200
            wait_for_all(gateways, {OLD: 100})
        finally:
            done.set()
        assert list(watchers) == [{1}, {1}]
    record = gateways[1].get(f"/v1/rollouts/{rollout['id']}").json
    assert (record["state"], record["skills"]) == ("rolled_back", NAMES)


def test_one_failing_skill_holds_the_build_and_takes_it_back_within_40_calls(gateways, hook):
    rollout = start(gateways, "hr_*", steps=[50, 100], soak=0)

    def fail(times):
        """Until the canary has had so many calls, or is gone."""
        for number in range(times):
            gateway = gateways[number % 2]
            while gateway.invoke(FRAGILE).code == "success":
                if gateway.weights(FRAGILE) == {OLD: 100}:
                    return

    fail(1)
    eventually(lambda: all(FRAGILE in status(g, FRAGILE)["reason"] for g in gateways))

    def every_signal_has_passed():
        in_turn(gateways, len(SOUND), lambda gateway, number: gateway.invoke(SOUND[number]))
        found = status(gateways[0], FRAGILE)
        return found["state"] != "running" or not found["needs"]["more"]

    eventually(every_signal_has_passed, 120)
    held = wait_for(gateways, FRAGILE, state="running", weight=50)
    assert f"{FRAGILE} has had faults and no success" in held["reason"]
    assert WORKFLOW in held["uncalled"] and FRAGILE not in held["uncalled"]

    fail(39)
    ended = wait_for(gateways, NAMES[0], state="rolled_back")
    assert f"{FRAGILE} {NEW} had faults" in ended["reason"]
    wait_for_all(gateways, {OLD: 100})
    assert announced(hook, rollout, "rolled_back")["skills"] == NAMES


def test_no_session_mixes_builds(gateways):
    start(gateways, "hr_*", steps=[50, 100], soak=3600)

    def builds_of(first, number):
        session = f"s{number}"
        if number % 3 == 0:
            first.get(f"/v1/tools?session={session}")
        names = [*SOUND[number::17], WORKFLOW]
        replies = [gateways[n % 2].invoke(name, session=session) for n, name in enumerate(names)]
        return frozenset(served(replies) | {f"1.0.0+{b}" for b in replies[-1].data["builds"]})

    assert set(in_turn(gateways, 30, builds_of)) == {frozenset([OLD]), frozenset([NEW])}


def test_no_workflow_mixes_builds(gateways):
    start(gateways, "hr_*", steps=[50, 100], soak=3600)
    replies = in_turn(gateways, 40, lambda gateway, _: gateway.invoke(WORKFLOW))
    found = {(reply.json["version"], *set(reply.data["builds"])) for reply in replies}
    assert found == {(OLD, "old"), (NEW, "new")}


@pytest.mark.parametrize(
    ("method", "command", "body"),
    [
        ("PUT", "route", {"weights": {OLD: 100}}),
        ("POST", "undo", {}),
        ("POST", "rollout/abort", {}),
        ("POST", "disable", {"version": NEW}),
    ],
)
def test_an_admin_of_one_member_ends_the_whole_rollout(gateways, hook, method, command, body):
    rollout = start(gateways, "hr_*")
    reply = gateways[1].request(method, f"/v1/skills/hr_007/{command}", body, key=key_of("owner"))
    assert reply.status == 200, reply.text
    wait_for_all(gateways, {OLD: 100})
    assert status(gateways[0], NAMES[80])["state"] == "aborted"
    assert announced(hook, rollout, "aborted")["skills"] == NAMES
    post(gateways[0], "/v1/skills/hr_007/enable", version=NEW)


def test_starting_or_promoting_takes_an_admin_of_all(gateways):
    assert post(gateways[0], "/v1/skills/hr_*/rollout", "owner", version="+new").code == "forbidden"
    rollout = start(gateways, "hr_*")
    for path in ("/v1/skills/hr_007/rollout", f"/v1/rollouts/{rollout['id']}"):
        assert post(gateways[1], f"{path}/promote", "owner").code == "forbidden"
    assert (
        post(gateways[1], f"/v1/rollouts/{rollout['id']}/abort", "owner").json["state"] == "aborted"
    )
