"""Every route of every front, against everyone who must not get through."""

import json
import time
from dataclasses import dataclass
from itertools import product

import grpc
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from google.protobuf import json_format, message_factory

from skillway import Client
from skillway.discovery.connection import ConsulSettings
from skillway.discovery.mesh import Mesh
from skillway.gateway.app.gateway import open_gateway
from skillway.gateway.app.settings import Settings
from skillway.gateway.fronts.gate import Rule
from skillway.protos import gateway_pb2
from skillway.transport.network import Address
from tests.support.data import ROOT
from tests.support.issuer import Issuer
from tests.support.probes import runs, tool_call
from tests.support.scripted_model import call, calls
from tools.harness.processes import eventually

CONFIG = """
callers:
  ops: {{key_env: OPS, roles: [operator]}}
  payroll: {{key_env: PAYROLL, roles: [payroll]}}
  colleague: {{key_env: COLLEAGUE, roles: [payroll]}}
  other_team: {{key_env: OTHER, roles: [other_admin]}}
  hasty: {{key_env: HASTY, roles: [payroll], rate_limits: {{"payroll_*": "2/hour"}}}}
roles:
  operator: {{skills: ["*"], admin: true}}
  payroll: {{skills: ["payroll_*"]}}
  other_admin: {{skills: ["Payroll_*", "other_*"], admin: true}}
oidc: {{issuer: "{issuer}", audience: skillway}}
"""
KEYS = {name.upper(): name for name in ("ops", "payroll", "colleague", "other", "hasty")}
SKILLS = """
from skillway import Contract, Skill
from tests.support.probe_skills import ANYTHING, probe

skills = [
    Skill(Contract(name, "1.0.0", text, ANYTHING, confirm=name.endswith("bonus"),
                   provides=["slip"], requires=["slip"] * name.endswith("amend")), probe)
    for name, text in [
        ("payroll_pay", "Confidential salaries."), ("payroll_bonus", "Confidential bonuses."),
        ("payroll_amend", "Confidential changes."), ("other_thing", "Open."),
    ]
]
"""
ROLLED = """
from skillway import skill

@skill(version="1.0.0", effect="read")
async def payroll_rolled() -> int:
    "Gives a number."
    return 1
"""
INTRUSION = {"id": "intruder"}
SKILL = "payroll_pay"


@dataclass(frozen=True)
class Row:
    rule: Rule
    body: object = None
    query: str = ""


ADMIN = Row(Rule.ADMIN, {})
FOR_ADMINS = (Rule.ADMIN, Rule.ADMIN_OF_MATCHES)
VERBS = ("pause", "resume", "promote", "abort")
# Refused for its form, so that no row waits for a trace that never comes.
FEEDBACK = {"trace_id": "none", "score": 0}
PUBLIC = Row(Rule.PUBLIC)
MCP_CALL = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {"name": SKILL, "arguments": INTRUSION},
}
HTTP = {
    "GET /healthz": PUBLIC,
    "GET /readyz": PUBLIC,
    "GET /": PUBLIC,
    "GET /console/{file}": PUBLIC,
    "GET /openapi.json": PUBLIC,
    "GET /.well-known/oauth-protected-resource": PUBLIC,
    "GET /.well-known/oauth-protected-resource/mcp": PUBLIC,
    "OPTIONS /.well-known/oauth-protected-resource": PUBLIC,
    "OPTIONS /.well-known/oauth-protected-resource/mcp": PUBLIC,
    "GET /v1/identity": Row(Rule.CALLER),
    "GET /metrics": Row(Rule.CALLER),
    "GET /v1/skills": Row(Rule.CALLER),
    "GET /v1/tools": Row(Rule.CALLER, query="?query=salaries"),
    "GET /v1/skills/{name}": Row(Rule.SKILL),
    "GET /v1/skills/{name}/versions/{version}": Row(Rule.SKILL),
    "POST /v1/skills/{name}/invoke": Row(Rule.CALLER, {"arguments": INTRUSION}),
    "POST /v1/tool_calls": Row(
        Rule.CALLER, {"tool_calls": [tool_call(SKILL, INTRUSION), tool_call("other_bonus", {})]}
    ),
    "GET /v1/skills/{name}/route": ADMIN,
    "PUT /v1/skills/{name}/route": Row(Rule.ADMIN, {"weights": {"1.0.0": 100}}),
    "GET /v1/skills/{name}/history": ADMIN,
    "POST /v1/skills/{name}/undo": ADMIN,
    "POST /v1/skills/{name}/disable": ADMIN,
    "POST /v1/skills/{name}/enable": ADMIN,
    "DELETE /v1/skills/{name}": Row(Rule.ADMIN, query="?force=1"),
    "DELETE /v1/skills/{name}/versions/{version}": Row(Rule.ADMIN, query="?force=1"),
    "GET /v1/approvals": Row(Rule.CALLER),
    "GET /v1/approvals/{id}": Row(Rule.CALLER),
    "POST /v1/approvals/{id}": Row(Rule.CALLER, {"approve": True}),
    "POST /v1/skills/{name}/jobs": Row(Rule.CALLER, {"arguments": INTRUSION}),
    "GET /v1/jobs": Row(Rule.CALLER),
    "GET /v1/jobs/{id}": Row(Rule.CALLER),
    "DELETE /v1/jobs/{id}": Row(Rule.CALLER),
    "POST /v1/jobs/{id}/resume": Row(Rule.CALLER),
    "GET /v1/audit": Row(Rule.CALLER),
    "GET /v1/usage": Row(Rule.CALLER),
    "GET /v1/health": Row(Rule.CALLER),
    "POST /v1/explain": Row(Rule.CALLER, {"text": "Pay salaries.", "caller": "payroll"}),
    "GET /v1/skills/{name}/undo": ADMIN,
    "GET /v1/skills/{name}/rollout/options": Row(Rule.ADMIN_OF_MATCHES, query="?version=1.0.0"),
    "GET /v1/models": Row(Rule.CALLER),
    "POST /v1/chat/completions": Row(
        Rule.CALLER,
        {"model": "scripted", "messages": [{"role": "user", "content": "Pay salaries."}]},
    ),
    "GET /v1/skills/{name}/diff": Row(Rule.SKILL, query="?old=1.0.0&new=1.0.0"),
    "POST /v1/skills/{name}/check": Row(Rule.SKILL, {}),
    "GET /v1/skills/{name}/rollout": ADMIN,
    "POST /v1/skills/{name}/rollout": Row(Rule.ADMIN_OF_MATCHES, {"version": "1.0.0"}),
    "POST /v1/skills/{name}/replay": Row(Rule.ADMIN_OF_MATCHES, {"version": "1.0.0"}),
    **{f"POST /v1/skills/{{name}}/rollout/{verb}": ADMIN for verb in VERBS},
    "GET /v1/rollouts": Row(Rule.CALLER),
    "GET /v1/rollouts/{id}": Row(Rule.CALLER),
    **{f"POST /v1/rollouts/{{id}}/{verb}": Row(Rule.CALLER, {}) for verb in VERBS},
    "POST /v1/feedback": Row(Rule.CALLER, FEEDBACK),
    "POST /mcp": Row(Rule.CALLER, MCP_CALL),
    "GET /mcp": Row(Rule.CALLER),
}
GRPC = {
    "ListSkills": {},
    "GetContract": {"skill": SKILL},
    "ListTools": {"query": "salaries"},
    "Invoke": {"skill": SKILL, "arguments_json": json.dumps(INTRUSION)},
    "RunToolCalls": {"tool_calls": [{"name": SKILL, "arguments_json": json.dumps(INTRUSION)}]},
    "Approve": {"approval_id": "{id}", "approve": True},
    "GetApproval": {"approval_id": "{id}"},
    "StartJob": {"call": {"skill": SKILL, "arguments_json": json.dumps(INTRUSION)}},
    "GetJob": {"id": "{id}"},
    "ListJobs": {},
    "CancelJob": {"id": "{id}"},
    "ResumeJob": {"id": "{id}"},
    "SendFeedback": FEEDBACK,
    "Chat": {"messages": [{"role": "user", "content": "Pay the salaries."}]},
}
SERVICE = gateway_pb2.DESCRIPTOR.services_by_name["GatewayService"]


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as started:
        yield started


@pytest.fixture(scope="module")
def gateway(module_mesh, issuer, model):
    module_mesh.serve(module_mesh.write("skills.py", SKILLS), env={"PYTHONPATH": str(ROOT)})
    config = module_mesh.write("config.yaml", CONFIG.format(issuer=issuer.url))
    options = ("--config", config, "--model-url", model.url, "--model", "scripted")
    started = module_mesh.gateway(*options, env=KEYS, key="ops")
    for name in ("payroll_pay", "payroll_bonus", "payroll_amend", "other_thing"):
        started.wait_for(name)
    return started


@pytest.fixture(scope="module")
def approval(gateway):
    held = gateway.invoke("payroll_bonus", INTRUSION, {"X-User-Id": "ada"}, key="payroll")
    return held.json["error"]["approval_id"]


@pytest.fixture(scope="module")
def credentials(issuer):
    roles = {"roles": ["operator"]}
    return {
        "no key": "",
        "wrong key": "guess",
        "expired token": issuer.token(exp=time.time() - 1, **roles),
        "forged token": issuer.token(rsa.generate_private_key(65537, 2048), **roles),
        "unsigned token": issuer.token(algorithm="none", **roles),
        "token with a shared secret": issuer.token("s" * 32, "HS256", **roles),
        "token for another audience": issuer.token(aud="other", **roles),
        "token from another issuer": issuer.token(iss="https://example.com", **roles),
        "made-up token of a skill": "nested.guess",
        "wrong role": "other",
        "token without a role": issuer.token(roles=["unknown"]),
    }


KNOWN = ("wrong role", "token without a role")


def send(gateway, route, key, approval):
    method, path = route.split()
    path = path.format(name=SKILL, version="1.0.0", id=approval, file="main.js") + HTTP[route].query
    headers = {"X-User-Id": "ada", "Accept": "application/json, text/event-stream"}
    if route == "GET /mcp":
        # Its stream would never end.
        headers["Accept"] = "application/json"
    return gateway.request(method, path, HTTP[route].body, headers, key=key)


def send_grpc(gateway, method, key, approval):
    spec = SERVICE.methods_by_name[method]
    request = message_factory.GetMessageClass(spec.input_type)()
    json_format.Parse(json.dumps(GRPC[method]).replace("{id}", approval), request)
    metadata = [("authorization", f"Bearer {key}"), ("x-user-id", "ada")]
    with grpc.insecure_channel(gateway.grpc) as channel:
        call = channel.unary_stream(f"/{SERVICE.full_name}/{method}")
        try:
            return "OK", str(list(call(request.SerializeToString(), metadata=metadata)))
        except grpc.RpcError as error:
            return error.code().name, str(error.trailing_metadata())


def assert_nothing_got_out(text, gateway, mesh, model):
    # A refusal may repeat the name that was sent, but no other.
    seen = text + json.dumps(model.requests)
    assert [
        word for word in ("Confidential", "payroll_bonus", "payroll_amend") if word in seen
    ] == []
    assert runs(mesh, "intruder") == []
    assert gateway.get(f"/v1/skills/{SKILL}/route").json["revision"] == 1


async def test_every_route_and_method_has_a_row_here(consul, tmp_path):
    anywhere = Address("127.0.0.1", 0)
    where = (anywhere, anywhere, ConsulSettings(consul.address), Mesh("table"))
    async with open_gateway(Settings(*where, str(tmp_path / "db"), drain_notice=0)) as opened:
        served = {f"{e.method} {e.path}": e.rule for e in opened.endpoints}
    assert served == {route: row.rule for route, row in HTTP.items()}
    assert set(SERVICE.methods_by_name) == set(GRPC)


@pytest.mark.parametrize("route", HTTP)
def test_no_outsider_gets_anything_by_http(
    route, gateway, credentials, approval, module_mesh, model
):
    for who, key in credentials.items():
        model.script(calls(call(SKILL, INTRUSION)), "Done.")
        reply = send(gateway, route, key, approval)
        if HTTP[route].rule is not Rule.PUBLIC:
            assert (reply.status == 401) is (who not in KNOWN), (who, reply.text)
        if who in KNOWN and HTTP[route].rule in (Rule.SKILL, *FOR_ADMINS):
            assert reply.status == 403, who
        if route.startswith("GET") and "{" not in route:
            assert SKILL not in reply.text, who
        assert_nothing_got_out(reply.text, gateway, module_mesh, model)


@pytest.mark.parametrize("method", GRPC)
def test_no_outsider_gets_anything_by_grpc(
    method, gateway, credentials, approval, module_mesh, model
):
    for who, key in credentials.items():
        model.script(calls(call(SKILL, INTRUSION)), "Done.")
        status, text = send_grpc(gateway, method, key, approval)
        assert (status == "UNAUTHENTICATED") is (who not in KNOWN), (who, text)
        assert_nothing_got_out(text, gateway, module_mesh, model)


@pytest.mark.parametrize("route", [route for route in HTTP if HTTP[route].rule in FOR_ADMINS])
def test_calling_a_skill_is_no_right_to_run_it(route, gateway, approval):
    assert send(gateway, route, "payroll", approval).status == 403


def test_a_rollout_is_closed_to_all_but_its_admins(gateway, module_mesh):
    files = module_mesh.write("rolled.py", ROLLED)
    for build in ("old", "new"):
        module_mesh.serve(files, "--build", build)
        gateway.wait_for("payroll_rolled", f"1.0.0+{build}")
    for key, action in product(("other", "payroll"), ("rollout", "replay")):
        refused = gateway.request("POST", f"/v1/skills/*/{action}", {"version": "+new"}, key=key)
        assert (refused.status, "payroll_rolled" in refused.text) == (403, False)
    started = gateway.request("POST", "/v1/skills/*/rollout", {"version": "+new"}).json
    path = f"/v1/rollouts/{started['id']}"
    for key in ("other", "payroll"):
        assert gateway.get("/v1/rollouts", key=key).json == {"rollouts": []}
        assert gateway.get("/v1/rollouts?active=true", key=key).json == {"rollouts": []}
        assert gateway.get(path, key=key).status == 404
        assert {gateway.request("POST", f"{path}/{v}", key=key).status for v in VERBS} == {404}
    assert gateway.request("POST", f"{path}/abort").json["state"] == "aborted"


def test_only_a_calls_owner_or_an_admin_may_score_it(gateway):
    trace_id = gateway.invoke(SKILL, {}, {"X-User-Id": "ada"}, key="payroll").json["trace_id"]

    def status(key, user):
        body = {"trace_id": trace_id, "score": 0}
        return gateway.request("POST", "/v1/feedback", body, {"X-User-Id": user}, key=key).status

    assert [status("payroll", "ada"), status("ops", "")] == [200, 200]
    assert {status("payroll", "bob"), status("colleague", "ada"), status("other", "ada")} == {404}


def test_the_table_would_notice_a_leak(gateway, approval):
    assert "Confidential" in send(gateway, "GET /v1/tools", "payroll", approval).text
    assert "Confidential" in send_grpc(gateway, "GetContract", "payroll", approval)[1]
    assert "payroll_bonus" in send(gateway, "GET /v1/approvals", "payroll", approval).text
    assert "payroll_bonus" in send(gateway, "GET /v1/approvals/{id}", "payroll", approval).text
    assert "payroll_bonus" in send_grpc(gateway, "GetApproval", "payroll", approval)[1]


def test_a_refusal_is_the_same_whether_or_not_the_skill_exists(gateway):
    said = [
        gateway.invoke(name, key="other").json["error"] for name in ("payroll_pay", "payroll_pax")
    ]
    assert json.dumps(said[0]).replace("_pay", "_pax") == json.dumps(said[1])


def test_one_teams_admin_reads_only_its_own_audit(gateway):
    gateway.invoke(SKILL, key="payroll")
    gateway.invoke("other_thing", key="other")
    assert gateway.get(f"/v1/audit?skill={SKILL}", key="other").status == 403
    assert gateway.get("/v1/audit", key="payroll").status == 403
    skills = {
        record["skill"]
        for record in gateway.get("/v1/audit?limit=1000", key="other").json["records"]
    }
    assert "other_thing" in skills
    assert all(skill.startswith("other_") for skill in skills)


@pytest.mark.parametrize(
    ("key", "user"), [("colleague", "ada"), ("payroll", "bob"), ("payroll", "")]
)
def test_another_caller_or_user_shares_no_session_approval_or_key(gateway, approval, key, user):
    owner = {"X-User-Id": "ada", "Idempotency-Key": "k", "X-Session-Id": "s"}
    other = {"X-User-Id": user, "X-Session-Id": "s"}
    assert gateway.invoke(SKILL, {"n": 1}, owner, key="payroll").data["user"] == "ada"

    body = {"tool_calls": [tool_call("payroll_amend", {})]}
    assert "missing_context" in gateway.request("POST", "/v1/tool_calls", body, other, key=key).text
    assert (
        "missing_context"
        not in gateway.request("POST", "/v1/tool_calls", body, owner, key="payroll").text
    )
    assert gateway.get("/v1/approvals", headers=other, key=key).json["approvals"] == []
    answer = gateway.request("POST", f"/v1/approvals/{approval}", {"approve": True}, other, key=key)
    assert answer.status == 404
    assert gateway.get(f"/v1/approvals/{approval}", headers=other, key=key).status == 404
    with Client(gateway.grpc, api_key=key) as client:
        assert client.approve(approval, user=user).error.code == "not_found"
        data = client.invoke(SKILL, {"n": 1}, idempotency_key="k", user=user).data
    assert (data["caller"], data["user"] or "") == (key, user)


def test_a_tokens_user_cannot_be_overridden_and_new_keys_are_fetched(gateway, issuer):
    for _ in range(2):
        token = issuer.token(roles=["payroll"])
        data = eventually(
            lambda t=token: gateway.invoke(SKILL, {}, {"X-User-Id": "boss"}, key=t).data
        )
        assert (data["caller"], data["user"]) == ("oidc:portal", "ada")
        issuer.rotate()


def test_a_rate_limit_counts_each_caller_and_skill_apart(gateway):
    replies = [gateway.invoke(SKILL, key="hasty") for _ in range(3)]
    assert [reply.code for reply in replies] == ["success", "success", "rate_limited"]
    assert 3000 < int(replies[2].headers["Retry-After"]) <= 3600
    assert gateway.invoke("payroll_amend", key="hasty").code == "success"
    assert gateway.invoke(SKILL, key="payroll").code == "success"


def test_the_config_reloads_and_a_bad_one_leaves_the_old_in_force(gateway, module_mesh):
    path = module_mesh.folder / "config.yaml"
    sound = path.read_text()
    for bad, said in (
        (sound.replace("admin:", "admn:"), "line 9"),
        ("limits: {}", "let anyone in"),
    ):
        path.write_text(bad)
        eventually(lambda said=said: said in gateway.process.log)
        assert [gateway.invoke(SKILL, key=key).code for key in ("payroll", "")] == [
            "success",
            "unauthenticated",
        ]
    path.write_text(sound.replace("COLLEAGUE, roles: [payroll]", "COLLEAGUE, roles: []"))
    eventually(lambda: gateway.invoke(SKILL, key="colleague").code == "forbidden")
    path.write_text(sound)
    eventually(lambda: gateway.invoke(SKILL, key="colleague").code == "success")
