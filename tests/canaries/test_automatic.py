"""With `auto`, a team deploys a build beside the last and does nothing else."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from threading import Event

import pytest

from tests.canaries.scenario import (
    NEW,
    OLD,
    announced,
    deploy,
    in_turn,
    key_of,
    spec,
    status,
    wait_for,
)
from tests.guarantees.scenario import wait_for_weights
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def policies():
    return [
        {"skills": ["fixed_*"], "auto": True, "steps": [25, 50, 100], "soak": 0, "replay": 1},
        {"skills": ["rolled_at_zero"], "auto": True, "first": ["role:beta"]},
        {"skills": ["*"], "auto": True, "steps": [25, 100], "soak": 3600},
    ]


def deploy_first(mesh, gateways, specs):
    process = deploy(mesh, gateways, specs, "old")
    for gateway in gateways:
        for each in specs:
            wait_for_weights(gateway, each["name"], {OLD: 100})
    return process


@contextmanager
def traffic(gateways, names):
    """Counts the calls by the version that succeeded, or by the error."""
    done, outcomes = Event(), Counter()

    def call_until_done(gateway):
        for number in count():
            reply = gateway.invoke(names[number % len(names)], key=key_of("app0"))
            outcomes[reply.json["version"] if reply.code == "success" else reply.text] += 1
            if done.wait(0.01):
                return

    with ThreadPoolExecutor() as pool:
        callers = pool.map(call_until_done, gateways)
        try:
            yield outcomes
        finally:
            done.set()
        list(callers)


def wait_for_calls(outcomes, version):
    before = outcomes[version]
    eventually(lambda: outcomes[version] >= before + 20, what=f"calls on {version}")


def test_a_fix_of_30_skills_rolls_out_by_itself_and_can_be_reverted(gateways, module_mesh, hook):
    names = [f"fixed_{number:02}" for number in range(30)]
    specs = [spec(name, "answer_slowly", ("read", "write")[n % 2]) for n, name in enumerate(names)]

    def call_each():
        replies = in_turn(gateways, 60, lambda gateway, number: gateway.invoke(names[number // 2]))
        assert {reply.code for reply in replies} == {"success"}

    old = deploy_first(module_mesh, gateways, specs)
    call_each()
    new = deploy(module_mesh, gateways, [each | {"does": "answer"} for each in specs], "new")
    rollout = wait_for(gateways, names[0], canary=NEW)
    assert rollout["skills"] == names
    assert wait_for(gateways, names[0], weight=25)["replay"]["replayed"] == 15
    while (ended := status(gateways[0], names[0]))["state"] == "running":
        call_each()
    assert ended["state"] == "promoted", ended["reason"]
    assert announced(hook, rollout, "promoted")["skills"] == names

    with traffic(gateways, names) as outcomes:
        old.stop()
        wait_for_calls(outcomes, NEW)
        deploy(module_mesh, gateways, specs, "old")
        new.stop()
        wait_for_calls(outcomes, OLD)
    assert outcomes.keys() == {OLD, NEW}
    assert len(gateways[1].get(f"/v1/rollouts?skill={names[7]}").json["rollouts"]) == 1


def test_a_rolling_deploy_and_its_revert_fail_no_call(gateways, module_mesh):
    specs = [spec("rolled_read"), spec("rolled_write", effect="write"), spec("rolled_at_zero")]
    old = [deploy_first(module_mesh, gateways, specs)]
    old.append(deploy(module_mesh, gateways, specs, "old", instances=2))

    def replace(processes, build):
        started = []
        for process in processes:
            started.append(deploy(module_mesh, gateways, specs, build, len(started) + 1))
            for each in specs:
                wait_for(gateways, each["name"], canary=NEW)
            process.stop()
            wait_for_calls(outcomes, f"1.0.0+{build}")
        return started

    with traffic(gateways, [each["name"] for each in specs]) as outcomes:
        new = replace(old, "new")
        assert "unjudged" in status(gateways[0], "rolled_write")["reason"]
        replace(new, "old")
    assert outcomes.keys() == {OLD, NEW}


def test_a_newer_build_replaces_the_canary_and_neither_starts_again(gateways, module_mesh, hook):
    specs = [spec("replaced_a"), spec("replaced_b", effect="write")]
    deploy_first(module_mesh, gateways, specs)
    with traffic(gateways, ["replaced_a", "replaced_b"]) as outcomes:
        deploy(module_mesh, gateways, specs, "new")
        first = wait_for(gateways, "replaced_b", canary=NEW, state="running")
        wait_for_calls(outcomes, NEW)
        deploy(module_mesh, gateways, specs, "newer")
        second = wait_for(gateways, "replaced_b", canary="1.0.0+newer", state="running")
        wait_for_calls(outcomes, "1.0.0+newer")
    assert outcomes.keys() == {OLD, NEW, "1.0.0+newer"}
    assert announced(hook, first, "aborted")["reason"] == "Replaced by 1.0.0+newer, which is newer."

    gateways[0].request("POST", f"/v1/rollouts/{second['id']}/abort")
    # Once a later build has its rollout, the gateways have looked at these two again.
    deploy_first(module_mesh, gateways, [spec("later")])
    deploy(module_mesh, gateways, [spec("later")], "new")
    wait_for(gateways, "later", state="running")
    wait_for(gateways, "replaced_a", id=second["id"], state="aborted")
