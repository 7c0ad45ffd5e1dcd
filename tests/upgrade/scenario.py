"""Uses a release as its users would, and notes what its gateway said before it stopped."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tools.harness.gateway import Reply
from tools.harness.processes import eventually

SKILLS = Path(__file__).with_name("old_skills.py")
CONFIG = """
    callers:
      ops: {key_env: OPS_KEY, roles: [operator]}
    roles:
      operator: {skills: ["*"], admin: true}
"""
KEY = "ops-" + "k" * 32
USER = {"X-User-Id": "ada"}
VERSIONED = ("routed", "undone", "pinned", "counted", "finishing", "switched_off")
NAMES = (*VERSIONED, "whoami", "send", "pay", "seat_hold", "seat_book")
PAYMENT = {"label": "bill", "pin": "hunter2"}
DECLINED = {"label": "declined", "declined": True}
CUT_SHORT = {"label": "cut", "until": "gateway-killed"}
# Too few for a step to pass, which takes 20 successes of each version.
ROLLOUT_CALLS = 30


@dataclass(frozen=True)
class Before:
    """The old gateway's answers, for comparison with today's."""

    routes: dict[str, dict]
    histories: dict[str, list]
    contracts: dict[str, dict]
    rollouts: dict[str, dict]
    pins: dict[str, str]
    approvals: list[dict]
    sent: Reply
    declined: Reply
    audit: list[dict]
    store_revision: str


def start_gateway(mesh, store, env=None, wait=True):
    config, env = mesh.folder / "gateway.yaml", {"OPS_KEY": KEY, **(env or {})}
    return mesh.gateway("--config", config, store=store, key=KEY, env=env, wait=wait)


def ask(gateway, method, path, body=None):
    reply = gateway.request(method, f"/v1/{path}", body)
    assert reply.status == 200, reply.text
    return reply.json


def keyed(gateway, name, arguments):
    """The call's label is its idempotency key."""
    return gateway.invoke(name, arguments, USER | {"Idempotency-Key": arguments["label"]})


def runs(mesh, label):
    path = mesh.folder / f"{label}.runs"
    return path.read_text().splitlines() if path.exists() else []


def route(gateway, name):
    return ask(gateway, "GET", f"skills/{name}/route")


def history(gateway, name):
    return ask(gateway, "GET", f"skills/{name}/history")["history"]


def contract(gateway, name):
    return ask(gateway, "GET", f"skills/{name}/versions/1.0.0")


def rollout(gateway, name):
    return ask(gateway, "GET", f"skills/{name}/rollout")


def counted(status):
    return sum(status["evidence"][arm]["count"] for arm in ("canary", "stable"))


def audit(gateway):
    return ask(gateway, "GET", "audit?limit=1000")["records"]


def use_release(mesh, source, store):
    """Leaves the release's skill process running, and none of its gateways."""
    mesh.write("gateway.yaml", CONFIG)
    mesh.serve(SKILLS, env=source.environment, wait=False)
    # One after the other, since the release can fail when two create an SQLite file at once.
    gateway, doomed = (start_gateway(mesh, store.address, source.environment) for _ in range(2))
    for each in (gateway, doomed):
        _wait_for_skills(each)
    _change_routes(gateway)
    pins = _pin_sessions(gateway)
    _start_rollout(gateway, doomed, "counted")
    _start_rollout(gateway, doomed, "finishing")
    assert keyed(gateway, "pay", PAYMENT).code == "approval_required"
    sent = keyed(gateway, "send", {"label": "finished"})
    declined = keyed(gateway, "seat_book", DECLINED)
    assert (sent.code, declined.code) == ("success", "skill_error")
    _kill_mid_write(mesh, doomed)

    routes = {name: route(gateway, name) for name in NAMES}
    eventually(lambda: _is_saved(store, routes), what="the saved snapshot")
    before = Before(
        routes=routes,
        histories={name: history(gateway, name) for name in NAMES},
        contracts={name: contract(gateway, name) for name in NAMES},
        rollouts={name: rollout(gateway, name) for name in ("counted", "finishing", "undone")},
        pins=pins,
        approvals=ask(gateway, "GET", "approvals")["approvals"],
        sent=sent,
        declined=declined,
        audit=eventually(lambda: _audit_through(gateway, declined), what="the audit rows"),
        store_revision=store.column("SELECT version_num FROM alembic_version")[0],
    )
    assert gateway.process.stop() == 0, gateway.process.log
    return before


def _wait_for_skills(gateway):
    for name in NAMES:
        instances = 4 if name == "routed" else 2 if name in VERSIONED else 1
        gateway.process.wait_until(lambda: gateway.healthy(name) == instances)  # noqa: B023
        if name not in VERSIONED:
            gateway.wait_for(name)


def _change_routes(gateway):
    for name in VERSIONED:
        gateway.split(name, {"1.0.0": 100})

    gateway.split("routed", {"1.0.0": 50, "1.2.0": 50})
    gateway.split("routed", {"1.0.0": 62.5, "1.1.0": 37.5}, reason="试一试 1.1.0")
    ask(gateway, "POST", "skills/routed/disable", {"version": "1.2.0"})
    ask(gateway, "DELETE", "skills/routed/versions/1.3.0")
    ask(gateway, "POST", "skills/switched_off/disable")

    gateway.split("undone", {"1.0.0": 80, "1.1.0": 20})
    gateway.split("undone", {"1.0.0": 100})
    ask(gateway, "POST", "skills/undone/rollout", {"version": "1.1.0"})
    ask(gateway, "POST", "skills/undone/rollout/promote")


def _pin_sessions(gateway):
    """The weights are then reversed, so that a session that lost its pin would change version."""
    gateway.split("pinned", {"1.0.0": 99, "1.1.0": 1})
    sessions = [f"session-{number}" for number in range(8)]
    for session in sessions:
        ask(gateway, "GET", f"tools?session={session}")
    gateway.split("pinned", {"1.0.0": 1, "1.1.0": 99})
    return {session: gateway.invoke("pinned", session=session).data for session in sessions}


def _start_rollout(gateway, other, name):
    body = {"version": "1.1.0", "steps": [50, 100], "soak": 0}
    ask(gateway, "POST", f"skills/{name}/rollout", body)
    for number in range(ROLLOUT_CALLS):
        # Sessions and single calls are stored differently.
        session = f"{name}-{number}" if number % 2 else None
        assert gateway.invoke(name, session=session).code == "success"
    # The other gateway can know the counts only from Consul.
    eventually(lambda: counted(rollout(other, name)) == ROLLOUT_CALLS, what="published counts")


def _kill_mid_write(mesh, gateway):
    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(keyed, gateway, "send", CUT_SHORT)
        try:
            eventually(lambda: runs(mesh, "cut"), what="the write to start")
        finally:
            gateway.process.kill()
    assert call.exception(), call.result().text
    mesh.write(CUT_SHORT["until"], "")


def _is_saved(store, routes):
    saved = store.column("SELECT skill || ' ' || revision FROM saved_routes")
    skills = store.column("SELECT document FROM saved_skills")
    return set(saved) == {f"{name} {r['revision']}" for name, r in routes.items()} and all(
        json.loads(document)["skill"]["instances"] for document in skills
    )


def _audit_through(gateway, reply):
    """Rows are written in the background. This gives them once the reply's own has arrived."""
    rows = audit(gateway)
    last = (reply.json["trace_id"], reply.code)
    return rows if any((row["trace_id"], row["outcome"]) == last for row in rows) else None
