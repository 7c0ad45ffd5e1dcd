"""A rollout outlives the gateway that decides it, and a webhook that is down."""

import pytest

from tests.canaries.scenario import (
    OLD,
    announced,
    deploy_pairs,
    pair,
    record,
    send,
    send_while_running,
    served,
    start,
    status,
    wait_for,
)
from tests.support.probes import metric
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def skills(module_mesh, gateways):
    specs = [*pair("unheard", new="crash"), *pair("crashing", new="crash"), *pair("replayed")]
    deploy_pairs(module_mesh, gateways, specs)


def test_a_webhook_that_hangs_delays_no_call_and_loses_no_event(gateways, hook):
    hook.status = 500
    hook.answering.clear()
    rollout = start(gateways, "unheard", steps=[25, 100])
    eventually(lambda: hook.requests)
    ended, replies = send_while_running(gateways, "unheard")
    assert (ended["state"], served(replies)) == ("rolled_back", {OLD})

    hook.status = 204
    hook.answering.set()
    announced(hook, rollout, "started")
    assert announced(hook, rollout, "rolled_back")["reason"] == ended["reason"]
    assert not any(b"number" in request.body for request in hook.requests)


def test_killing_the_deciding_gateway_loses_no_rollout_replay_or_notification(gateways, hook):
    record(gateways, "replayed", 60)
    hook.status = 503
    rollouts = [
        start(gateways, "crashing", steps=[25, 100]),
        start(gateways, "replayed", replay=60),
    ]
    eventually(lambda: status(gateways[0], "replayed")["replay"]["replayed"] >= 5)
    [leader] = eventually(lambda: [g for g in gateways if metric(g, "skillway_rollout_deciding")])
    leader.process.kill()
    hook.status = 204
    others = [gateway for gateway in gateways if gateway is not leader]

    assert served(send(others, "crashing", 150)) == {OLD}
    wait_for(others, "crashing", id=rollouts[0]["id"], state="rolled_back")
    report = wait_for(others, "replayed", id=rollouts[1]["id"], weight=5)["replay"]
    assert (report["done"], report["replayed"]) == (True, 60)
    for rollout in rollouts:
        announced(hook, rollout, "started")
    announced(hook, rollouts[0], "rolled_back")
    history = others[0].get(f"/v1/rollouts/{rollouts[0]['id']}").json["history"]
    assert [each["event"] for each in history] == ["started", "rolled_back"]
