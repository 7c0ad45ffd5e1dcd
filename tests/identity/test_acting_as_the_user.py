"""Each upstream gets its user's own token from a real OpenID server, and nothing else keeps it."""

import json
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.identity.company import SECRETS, config, unique
from tests.support.collector import Collector, exporting_to
from tests.support.openid_server import OpenIdServer
from tests.upgrade.releases import RELEASES, extract
from tools.harness.ports import reserved_port
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

USERS = ("ada", "bob")
UPSTREAMS = ("crm_skill", "crm_mcp", "crm_rest")
SKILL = '''
import asyncio, logging, urllib.request
from skillway import Context, skill

@skill(version="1.0.0", confirm=False)
async def crm_skill(label: str, context: Context, amount: int = 1) -> str:
    """Call the service, and put the token in a log and an error."""
    logging.getLogger(__name__).warning("Sending %%s", context.access_token)
    headers = {"Authorization": f"Bearer {context.access_token}"}
    request = urllib.request.Request(f"%s/notes/{label}", headers=headers)
    said = await asyncio.to_thread(lambda: urllib.request.urlopen(request).read().decode())
    if amount == 0:
        raise RuntimeError(said)
    return "noted"
'''
MCP_SERVER = """
import sys, urllib.request
import anyio, mcp_types as types, uvicorn
from mcp.server import Server

SCHEMA = {"type": "object", "properties": {"label": {"type": "string"}}}

async def list_tools(context, params):
    return types.ListToolsResult(tools=[types.Tool(name="mcp", input_schema=SCHEMA)])

async def call_tool(context, params):
    headers = {"Authorization": context.request.headers["authorization"]}
    request = urllib.request.Request(f"%s/notes/{params.arguments['label']}", headers=headers)
    said = await anyio.to_thread.run_sync(lambda: urllib.request.urlopen(request).read().decode())
    return types.CallToolResult(content=[types.TextContent(type="text", text=said)])

server = Server("crm", on_list_tools=list_tools, on_call_tool=call_tool)
uvicorn.run(server.streamable_http_app(), port=int(sys.argv[1]), log_level="error")
"""
LABEL = {"name": "label", "in": "path", "required": True, "schema": {"type": "string"}}
OPERATION = {"operationId": "rest", "parameters": [LABEL], "responses": {"200": {}}}
OPENAPI = {"openapi": "3.0.3", "info": {}, "paths": {"/notes/{label}": {"get": OPERATION}}}
OLD_SKILL = '''
from pathlib import Path
from skillway import skill

@skill(version="1.0.0", effect="read")
async def crm_old(label: str) -> str:
    """Say which process ran."""
    Path(f"{label}.runs").touch()
    return __import__("skillway").__file__
'''


class Service(ThreadingHTTPServer):
    """Notes each request's bearer token, and says it back."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.tokens = {}
        self.meeting = threading.Barrier(1)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        token = self.headers["Authorization"].removeprefix("Bearer ")
        self.server.tokens[self.path.removeprefix("/notes/")] = token
        self.server.meeting.wait(30)
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(f"You sent {token}".encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def issuer(module_mesh):
    with OpenIdServer(module_mesh.folder) as started:
        yield started


@pytest.fixture(scope="module")
def service():
    with Service() as started:
        threading.Thread(target=started.serve_forever, args=(0.02,)).start()
        yield started
        started.shutdown()


@pytest.fixture(scope="module")
def collector():
    with Collector() as started:
        yield started


@pytest.fixture(scope="module")
def gateway(module_mesh, issuer, service, collector):
    mesh, port, env = module_mesh, reserved_port(), exporting_to(collector.port)
    server = mesh.start([sys.executable, mesh.write("server.py", MCP_SERVER % service.url), port])
    named = "--version", "1.0.0", "--prefix", "crm_"
    document = mesh.write("api.json", json.dumps(OPENAPI))
    mesh.serve(mesh.write("skill.py", SKILL % service.url), env=env, wait=False)
    mesh.serve("--openapi", document, "--base-url", service.url, *named, env=env, wait=False)
    rule = {"skills": ["crm_skill"], "when": "arguments.amount > 1000"}
    rules = {"rules": [rule | {"approve": {"by": ["role:manager"]}}]}
    path = mesh.write("config.yaml", json.dumps(config(issuer) | rules))
    started = mesh.gateway("--config", path, env=SECRETS | env, key="ops")
    server.wait_until(lambda: is_open(port))
    mesh.serve("--mcp", f"http://127.0.0.1:{port}/mcp", *named, env=env)
    for name in UPSTREAMS:
        started.wait_for(name)
    return started


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_two_users_at_once_each_reach_every_upstream_as_themselves(gateway, issuer, service):
    own = {user: issuer.token(user) for user in USERS}
    asked = [(skill, user, unique()) for skill in UPSTREAMS for user in USERS]
    before = len(issuer.exchanges())
    # No call is answered until all of them have arrived.
    service.meeting = threading.Barrier(len(asked))
    with ThreadPoolExecutor(len(asked)) as pool:
        replies = [
            pool.submit(gateway.invoke, skill, {"label": label}, key=own[user])
            for skill, user, label in asked
        ]
    service.meeting = threading.Barrier(1)
    assert [reply.result().code for reply in replies] == ["success"] * len(asked)
    for skill, user, label in asked:
        assert issuer.claims(service.tokens[label], "crm")["sub"] == user, skill
    assert len(issuer.exchanges()) == before + len(USERS)


def test_no_token_is_in_a_reply_log_span_audit_row_or_the_store(
    gateway, issuer, service, collector, module_mesh
):
    ada, meg = issuer.token("ada"), issuer.token("meg")

    def invoke(skill, **more):
        arguments = {"label": unique(), **more}
        return gateway.invoke(skill, arguments, {"Idempotency-Key": unique()}, key=ada)

    replies = [*map(invoke, UPSTREAMS), invoke("crm_skill", amount=0)]
    approved, _ = (invoke("crm_skill", amount=5000).json["error"]["approval_id"] for _ in range(2))
    replies.append(gateway.request("POST", f"/v1/approvals/{approved}", {"approve": True}, key=meg))
    replies.append(gateway.get(f"/v1/approvals/{approved}", key=ada))
    assert replies[-1].json["result"]["data"] == "noted"
    for trace_id in (reply.json["trace_id"] for reply in replies[:-1]):
        eventually(lambda t=trace_id: len({span.service for span in collector.trace(t)}) > 1)
        eventually(lambda t=trace_id: t in gateway.get("/v1/audit?limit=1000").text)

    places = {
        "replies": "".join(reply.text for reply in replies),
        "logs": "".join(process.log for process in module_mesh.processes),
        "spans": "".join(span.text for span in collector.spans),
        "audit": gateway.get("/v1/audit?limit=1000").text,
        "store": "".join(p.read_text("latin-1") for p in module_mesh.folder.glob("store.db*")),
    }
    assert ("Sending ***" in places["logs"], approved in places["store"]) == (True, True)
    signatures = {token.rpartition(".")[2] for token in (ada, meg, *service.tokens.values())}
    hidden = [*signatures, SECRETS["CRM"]]
    assert [name for name, text in places.items() if any(each in text for each in hidden)] == []


@pytest.mark.parametrize("skill", UPSTREAMS)
def test_a_user_who_is_only_named_gets_no_token(gateway, issuer, service, skill):
    named, label = {"X-User-Id": "ada"}, unique()
    assert gateway.invoke(skill, {"label": unique()}, key=issuer.token("ada")).code == "success"
    assert gateway.invoke(skill, {"label": label}, named, key="desk").code == "forbidden"
    assert label not in service.tokens
    assert gateway.invoke(skill, {"label": label}, named, key=issuer.token("bob")).code == "success"
    assert issuer.claims(service.tokens[label], "crm")["sub"] == "bob"


def test_a_process_that_cannot_use_a_token_never_gets_such_a_call(
    gateway, issuer, module_mesh, tmp_path
):
    old, path = extract(RELEASES[0], tmp_path), module_mesh.write("old.py", OLD_SKILL)
    module_mesh.serve(path, env=old.environment)
    gateway.wait_for("crm_old")
    key, label = issuer.token("ada"), unique()
    refused = gateway.invoke("crm_old", {"label": label}, key=key)
    assert (refused.code, "Upgrade" in refused.text) == ("unavailable", True)
    assert not (module_mesh.folder / f"{label}.runs").exists()

    module_mesh.serve(path)
    gateway.wait_for("crm_old", instances=2)
    ran = {gateway.invoke("crm_old", {"label": label}, key=key).data for _ in range(30)}
    assert [Path(package).is_relative_to(old.folder) for package in ran] == [False]


def test_an_issuer_that_is_down_gives_unavailable_and_nothing_runs(gateway, issuer, service):
    known, new, label = issuer.token("ada"), issuer.token("bob"), unique()
    assert gateway.invoke("crm_rest", {"label": unique()}, key=known).code == "success"
    issuer.process.signal(signal.SIGSTOP)
    try:
        error = gateway.invoke("crm_skill", {"label": label}, key=new).json["error"]
        assert gateway.invoke("crm_rest", {"label": unique()}, key=known).code == "success"
    finally:
        issuer.process.signal(signal.SIGCONT)
    assert (error["code"], error["retryable"]) == ("unavailable", True)
    assert label not in service.tokens
    assert gateway.invoke("crm_skill", {"label": label}, key=new).code == "success"
