"""Notifications from real gateways to real webhooks."""

import json
from datetime import datetime

import pytest
from standardwebhooks import Webhook

from skillway.contracts.errors import SkillwayError
from skillway.gateway.app.settings import checked_public_url
from tests.gateway.notify.receiver import PATH, SECRET, Receiver
from tests.guarantees.scenario import serve_stable, spec
from tests.support.probes import metric, serve_probes
from tests.support.system_programs import system_program
from tools.harness.pgbouncer import pgbouncer
from tools.harness.postgres import Postgres
from tools.harness.processes import eventually

UNDELIVERED = 'skillway_notifications_undelivered{target="notify.%d"}'


def config(mesh, *entries, name="config.yaml"):
    # Replaced in one step, so that a gateway never reads half of it.
    return mesh.write("new.yaml", json.dumps({"notify": entries})).replace(mesh.folder / name)


def start(mesh, *options, **more):
    gateway = mesh.gateway(*options, **more)
    gateway.wait_for("pay")
    return gateway


def hold(gateway, headers=None):
    return gateway.invoke("pay", {"to": "a private argument"}, headers).json["error"]["approval_id"]


@pytest.fixture(scope="module")
def hooks():
    with Receiver() as signed, Receiver() as slack:
        yield signed, slack


@pytest.fixture(scope="module")
def gateway(module_mesh, hooks):
    path = config(
        module_mesh,
        {"url": hooks[0].url, "secret_env": "HOOK_SECRET"},
        {"url_env": "SLACK_URL", "format": "slack", "events": ["approval.*"]},
    )
    options = "--config", path, "--public-url", "https://example.com/skillway/"
    env = {"HOOK_SECRET": SECRET, "SLACK_URL": hooks[1].url}
    gateway = module_mesh.gateway(*options, env=env)
    order = spec("order", effect="write", depends_on={"pay": "1"})
    serve_stable(module_mesh, gateway, spec("pay", effect="write", confirm=True), order)
    return gateway


def test_a_held_call_is_announced_signed_and_without_its_arguments(gateway, hooks):
    request = hooks[0].wait_for(approval := hold(gateway))
    event = Webhook(SECRET).verify(request.body, request.headers)
    assert datetime.fromisoformat(event.pop("timestamp")).tzinfo
    assert event == {
        "type": "approval.requested",
        "data": {
            "reason": "A call of pay by local waits for a person's yes.",
            "skills": ["pay"],
            "id": approval,
            "version": "1.0.0",
            "link": "https://example.com/skillway/#/approvals",
        },
    }


def test_slack_gets_its_own_form(gateway, hooks):
    hold(gateway)
    request = eventually(lambda: hooks[1].requests)[0]
    assert request.json["text"].startswith("Approval requested: pay (1.0.0)\n")
    assert "webhook-signature" not in request.headers


def test_a_repeat_under_a_key_is_announced_once(gateway, hooks):
    [approval] = {hold(gateway, {"Idempotency-Key": "k"}) for _ in range(3)}
    hooks[0].wait_for(hold(gateway))
    assert hooks[0].ids().count(approval) == 1


def test_a_held_step_is_announced_only_if_its_workflow_succeeds(gateway, hooks):
    before = hold(gateway)
    steps = [["try", "pay", "p"]]
    assert gateway.invoke("order", {"steps": steps, "end": "decline"}).code != "success"
    assert gateway.invoke("order", {"steps": steps}).code == "success"
    hooks[0].wait_for(hold(gateway))
    ids = hooks[0].ids()
    [step] = ids[ids.index(before) + 1 : -1]
    assert hooks[0].wait_for(step).json["data"]["skills"] == ["pay"]
    assert step in [held["id"] for held in gateway.get("/v1/approvals").json["approvals"]]


@pytest.mark.parametrize(
    "url", ["example.com", "https://example.com/#/", "https://a:b@example.com"]
)
def test_a_public_url_that_no_link_can_start_with_is_refused(url):
    with pytest.raises(SkillwayError, match="--public-url must be"):
        checked_public_url(url)


@pytest.mark.slow
def test_a_failing_target_delays_no_other_and_gets_all_in_order_later(mesh, hook, other_hook):
    hook.status = 503
    serve_probes(mesh, wait=False)
    path = config(mesh, {"url": hook.url, "secret_env": "HOOK_SECRET"}, {"url": other_hook.url})
    gateway = start(mesh, "--config", path, env={"HOOK_SECRET": SECRET})
    held = [hold(gateway) for _ in range(5)]
    assert other_hook.wait_for(held[-1]).json["data"]["link"] == f"{gateway.url}/#/approvals"
    eventually(lambda: [metric(gateway, UNDELIVERED % n) for n in (0, 1)] == [5, 0])
    assert metric(gateway, 'skillway_notifications_oldest_seconds{target="notify.0"}') > 0
    eventually(
        lambda: "notify.0 did not take a notification: it answered 503" in gateway.process.log
    )
    written = b"".join(file.read_bytes() for file in mesh.folder.glob("store.db*"))
    for private in (PATH, SECRET.removeprefix("whsec_")):
        assert private.encode() not in written and private not in gateway.process.log

    hook.status = 200
    eventually(lambda: metric(gateway, UNDELIVERED % 0) == 0)
    assert hook.ids() == other_hook.ids() == held
    assert len({request.headers["webhook-id"] for request in hook.requests}) == 5


@pytest.mark.slow
def test_a_target_added_while_running_gets_only_later_events(mesh, hook, other_hook):
    serve_probes(mesh, wait=False)
    gateway = start(mesh, "--config", config(mesh, {"url": hook.url}))
    hook.wait_for(old := hold(gateway))
    config(mesh, {"url": other_hook.url}, {"url": hook.url})
    eventually(lambda: hook.wait_for(hold(gateway)) and other_hook.ids())
    assert old not in other_hook.ids()
    assert hook.ids().count(old) == 1


@pytest.fixture(params=["sqlite", "pgbouncer"])
def store(request):
    if request.param == "sqlite":
        yield None
        return
    program = system_program("pgbouncer", "pgbouncer")
    with Postgres() as postgres, pgbouncer(program, postgres.url) as url:
        yield url


@pytest.mark.slow
def test_one_gateway_sends_at_a_time_and_its_death_loses_nothing(store, mesh, hook, other_hook):
    serve_probes(mesh, wait=False)
    options = "--config", config(mesh, {"url": hook.url}, {"url": other_hook.url})
    first, unconfigured = start(mesh, *options, store=store), start(mesh, store=store)
    hook.answering.clear()
    hook.status = 500
    held = [hold(unconfigured) for _ in range(3)]
    # The first target hangs in the middle of a request, and the second is served meanwhile.
    eventually(lambda: hook.requests and other_hook.ids() == held)
    eventually(lambda: metric(first, UNDELIVERED % 1) == 0)
    first.process.kill()
    hook.status = 200
    hook.answering.set()

    pair = [start(mesh, *options, store=store) for _ in range(2)]
    held += [hold(pair[number % 2]) for number in range(20)]
    eventually(lambda: all(metric(g, UNDELIVERED % n) == 0 for g in pair for n in (0, 1)))
    eventually(lambda: set(hook.ids()) == set(other_hook.ids()) == set(held))
    for ids in (hook.ids(), other_hook.ids()):
        assert (len(ids), ids[:3]) == (len(held), held[:3])
    assert not any("The store failed" in gateway.process.log for gateway in pair)
