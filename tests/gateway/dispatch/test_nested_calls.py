"""Skills that call skills, the audit that they leave, and secrets."""

import csv
import io
import sqlite3

import grpc
import pytest

from skillway.protos import skill_pb2, skill_pb2_grpc
from skillway.transport import tokens
from tests.support.collector import Collector, exporting_to
from tests.support.probes import ask_consul, runs, serve_probes, tool_call, wait_for_probes
from tools.harness.processes import eventually

SKILLS = '''
import asyncio, os
from typing import Annotated
from pydantic import Field
from skillway import CallError, Context, SkillError, skill

async def relay(name: str, arguments: dict, context: Context, die: bool = False):
    """Call another skill."""
    try:
        data = await context.invoke(name, arguments)
    except CallError as failed:
        return {"code": failed.error.code}
    return os._exit(1) if die else {"code": "success", "data": data}

ALL = dict.fromkeys(("look", "send", "pay"), "1")
skills = [
    skill(name="relay", version="1.0.0", depends_on=ALL)(relay),
    skill(name="relay_read", version="1.0.0", effect="read", depends_on=ALL)(relay),
]

@skill(version="1.0.0", timeout=3, depends_on=ALL)
async def stalls(context: Context):
    """Runs out of time."""
    await context.invoke("send", {"id": "booked"})
    context.compensate("send", {"id": "unbooked"})
    await asyncio.sleep(100)

@skill(version="1.0.0", timeout=1, depends_on=ALL)
async def hurries(context: Context):
    """Runs out of time in the middle of a step."""
    context.compensate("send", {"id": "released"})
    await context.invoke("send", {"id": "held", "sleep": 2})

@skill(version="1.0.0", depends_on=ALL)
async def buys(context: Context):
    """Fails, since its step needs a yes."""
    await context.invoke("pay", {"id": "bought"})

Password = Annotated[str, Field(json_schema_extra={"format": "password"})]

@skill(version="1.0.0")
def login(name: str, password: Password):
    """Log in."""
    if name == "crash":
        raise ValueError(f"bad {password!r}")
    if name == "refuse":
        raise SkillError(f"{password} is wrong", {"tried": [password]})

@skill(version="1.0.0", confirm=True)
def reset(password: Password):
    """Reset."""
'''
CONFIG = """
callers:
  ops: {key_env: OPS, roles: [all]}
  narrow: {key_env: NARROW, roles: [relay]}
roles:
  all: {skills: ["*"], admin: true}
  relay: {skills: [relay]}
"""


@pytest.fixture(scope="module")
def collector(module_mesh):
    with Collector() as started:
        module_mesh.environment |= exporting_to(started.port)
        yield started


@pytest.fixture(scope="module")
def gateway(module_mesh, collector):
    serve_probes(module_mesh, wait=False)
    module_mesh.serve(
        module_mesh.write("skills.py", SKILLS), "skillway.skill_services.examples.orders"
    )
    config = module_mesh.write("config.yaml", CONFIG)
    started = module_mesh.gateway(
        "--config", config, env={"OPS": "ops", "NARROW": "narrow"}, key="ops"
    )
    wait_for_probes(started)
    return started


def relay(gateway, name, arguments=None, through="relay", **more):
    return gateway.invoke(through, {"name": name, "arguments": arguments or {}}, **more)


def audit(gateway, query):
    return gateway.get(f"/v1/audit?{query}").json["records"][::-1]


def test_a_nested_call_keeps_the_user_session_trace_and_deadline(gateway, collector):
    trace_id, caller_span = "cd" * 16, "ef" * 8
    headers = {
        "X-User-Id": "ada",
        "X-Timeout": "20",
        "traceparent": f"00-{trace_id}-{caller_span}-01",
    }
    data = relay(gateway, "look", headers=headers, session="s").data["data"]
    assert [data[name] for name in ("caller", "user", "session", "trace_id")] == [
        "ops",
        "ada",
        "s",
        trace_id,
    ]
    assert data["time_left"] < 20.5
    outer, inner = audit(gateway, f"trace_id={trace_id}")
    assert (outer["parent"], inner["parent"], inner["user"]) == (None, outer["id"], "ada")

    eventually(lambda: len(collector.trace(trace_id)) == 6)
    child_of = {span.parent: span for span in collector.trace(trace_id)}
    chain = [child_of[caller_span]]
    while span := child_of.get(chain[-1].id):
        chain.append(span)
    names = [
        "execute_tool relay",
        "attempt",
        "skill relay",
        "execute_tool look",
        "attempt",
        "skill look",
    ]
    assert [span.name for span in chain] == names


@pytest.mark.parametrize(
    ("through", "name", "key", "code"),
    [
        ("relay", "hasty_look", "ops", "forbidden"),
        ("relay_read", "send", "ops", "forbidden"),
        ("relay", "send", "narrow", "forbidden"),
        ("relay", "pay", "ops", "approval_required"),
    ],
    ids=["undeclared", "riskier", "beyond the caller's role", "needs a yes"],
)
def test_a_nested_call_gets_past_no_rule(gateway, module_mesh, through, name, key, code):
    assert relay(gateway, name, {"id": "sneak"}, through, key=key).data == {"code": code}
    assert runs(module_mesh, "sneak") == []


def test_the_order_example_is_undone_after_a_failed_payment(gateway):
    result = gateway.invoke("order_place", {"item": "laptop"}).json
    assert result["error"]["details"]["undone"] == [{"skill": "order_cancel"}]
    assert "cancelled" in gateway.invoke("order_list").text
    tree = gateway.cli("trace", result["trace_id"][:8]).stdout.splitlines()
    assert [line.split()[1] for line in tree[1:]] == [
        "order_place",
        "order_create",
        "payment_charge",
        "order_cancel",
    ]
    assert "skill_error at execute" in tree[3]


def test_a_workflow_that_times_out_is_undone_and_says_so(gateway, module_mesh):
    error = gateway.invoke("stalls").json["error"]
    assert (error["code"], error["details"]["undone"]) == ("outcome_unknown", [{"skill": "send"}])
    assert len(runs(module_mesh, "unbooked")) == 1


def test_a_step_that_outlasts_its_workflow_is_undone_only_after_it_has_ended(gateway, module_mesh):
    details = gateway.invoke("hurries").json["error"]["details"]
    assert details["steps"] == [{"skill": "send", "outcome": "success"}]
    ledger = (module_mesh.folder / "runs").read_text()
    assert ledger.index("end held") < ledger.index("start released")


def test_a_failed_workflow_leaves_no_step_to_be_approved(gateway):
    assert "approval_required" in gateway.invoke("buys").text
    assert "bought" not in gateway.get("/v1/approvals").text


def test_a_yes_runs_the_call_even_if_its_giver_stops_waiting(gateway, module_mesh):
    held = gateway.invoke("pay", {"id": "hasty"}).json["error"]["approval_id"]
    gateway.request("POST", f"/v1/approvals/{held}", {"approve": True}, {"X-Timeout": "0.00001"})
    assert len(runs(module_mesh, "hasty")) == 1


def test_a_password_appears_nowhere_in_errors_logs_spans_or_audit(gateway, module_mesh, collector):
    secret = "corr3ct-horse"
    replies = [
        gateway.invoke("login", {"name": name, "password": secret})
        for name in ("ada", "crash", "refuse")
    ]
    replies += [
        gateway.invoke("login", {"name": "ada", "pasword": secret}),
        gateway.invoke("login", {"name": "ada", "password": [secret]}),
        gateway.invoke("logn", {"password": secret}),
        gateway.invoke("reset", {"password": secret}),
        gateway.request(
            "POST",
            "/v1/tool_calls",
            {"tool_calls": [tool_call("login", f'{{"password": "{secret}')]},
        ),
        gateway.get("/v1/approvals"),
        gateway.get("/v1/audit?limit=1000"),
    ]
    eventually(lambda: len(collector.trace(replies[2].json["trace_id"])) == 3)
    logs = [process.log for process in module_mesh.processes]
    assert secret not in "".join(
        [*(reply.text for reply in replies), *logs, *map(str, collector.spans)]
    )
    assert audit(gateway, "skill=login&outcome=success")[0]["arguments"] == {
        "name": "ada",
        "password": "***",
    }
    assert "ValueError: bad '***'" in "".join(logs)


def test_the_audit_has_refusals_answers_and_route_changes_and_exports_text_as_text(gateway):
    gateway.invoke("look", key="guess")
    held = gateway.invoke("pay", {"id": "declined"}, {"X-User-Id": "=cmd()"}).json["error"][
        "approval_id"
    ]
    assert held in gateway.cli("approvals").stdout
    assert gateway.cli("approvals", held, "--decline").returncode == 0
    gateway.split("pay", {"1.0.0": 100}, reason="because")
    gateway.request("POST", "/v1/tool_calls", {"tool_calls": [tool_call("\x00\x1b[2J", {})]})
    exported = gateway.cli("audit", "--csv", "--since", "1h", "--limit", "0").stdout
    rows = list(csv.DictReader(io.StringIO(exported)))
    assert {(row["kind"], row["outcome"], row["user"]) for row in rows} >= {
        ("refusal", "unauthenticated", ""),
        ("call", "approval_required", "'=cmd()"),
        ("approval", "declined", ""),
        ("route", "split", ""),
    }
    assert "\x1b" not in exported + gateway.cli("audit").stdout
    first = gateway.get("/v1/audit?limit=2").json
    second = gateway.get(f"/v1/audit?limit=2&cursor={first['cursor']}").json
    assert [r["id"] for r in first["records"] + second["records"]] == [
        row["id"] for row in rows[:4]
    ]


def test_a_skill_refuses_a_direct_call_unless_the_token_is_a_gateways_and_for_it(
    gateway, module_mesh
):
    [instance] = gateway.versions("send")["1.0.0"]["instances"]
    [service] = ask_consul(module_mesh.consul, f"catalog/service/{module_mesh.name}-send")
    with sqlite3.connect(module_mesh.folder / "store.db") as store:
        [(private_key,)] = store.execute("SELECT signing_key FROM identity")
    signer = tokens.Signer(private_key, module_mesh.name)

    def call(token, digest=service["ServiceMeta"]["digest"]):
        request = skill_pb2.SkillServiceInvokeRequest(
            skill="send",
            version="1.0.0",
            digest=digest,
            instance=instance["id"],
            arguments_json='{"id": "direct"}',
        )
        with grpc.insecure_channel(instance["address"]) as channel:
            metadata = [("authorization", f"Bearer {token}")] if token else []
            return (
                skill_pb2_grpc.SkillServiceStub(channel)
                .Invoke.future(request, metadata=metadata)
                .code()
                .name
            )

    stranger = tokens.Signer(tokens.new_private_key(), module_mesh.name)
    other_mesh = tokens.Signer(private_key, "other")
    for token in (
        None,
        "junk",
        signer.sign("look"),
        stranger.sign("send"),
        other_mesh.sign("send"),
    ):
        assert call(token) == "UNAUTHENTICATED"
    assert call(signer.sign("send"), digest="another") == "NOT_FOUND"
    assert runs(module_mesh, "direct") == []
    assert call(signer.sign("send")) == "OK"


def test_a_nested_call_gets_the_major_version_that_was_declared(gateway, module_mesh):
    second = serve_probes(module_mesh, "--only", "look", version="2.0.0")
    gateway.wait_for("look", "2.0.0")
    gateway.split("look", {"2.0.0": 100})
    assert gateway.invoke("look").data["pid"] == second.pid
    assert relay(gateway, "look").data["data"]["pid"] != second.pid
    assert (
        "hurries 1.0.0, relay 1.0.0, relay_read 1.0.0, stalls 1.0.0"
        in gateway.cli("retire", "look", "1.0.0").stderr
    )


def test_a_workflow_that_dies_leaves_its_finished_steps_in_the_audit(gateway, module_mesh):
    result = gateway.invoke(
        "relay", {"name": "send", "arguments": {"id": "first"}, "die": True}
    ).json
    assert result["error"]["code"] == "outcome_unknown"
    steps = [(r["skill"], r["outcome"]) for r in audit(gateway, f"trace_id={result['trace_id']}")]
    assert steps == [("relay", "outcome_unknown"), ("send", "success")]
    module_mesh.serve("skills.py", "skillway.skill_services.examples.orders")
    for name in ("relay", "relay_read", "stalls", "login", "order_place"):
        gateway.wait_for(name)
