"""/openapi.json has every endpoint, and the gateway answers nothing outside it."""

import fcntl
import os
import subprocess
import sys

import jsonschema_rs
import platformdirs
import pytest

from skillway.discovery.connection import ConsulSettings
from skillway.discovery.mesh import Mesh
from skillway.gateway.app.gateway import open_gateway
from skillway.gateway.app.settings import Settings
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.openapi.document import openapi_document
from skillway.transport.network import Address
from tests.support.shop import open_shop
from tools.harness.processes import clean_environment, eventually

SCHEMATHESIS = "schemathesis==4.32.5"
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)
ITEM = {"item": "tea"}
# Most of the cases name what exists. The statuses past 500 here are results, not crashes.
FUZZING = """
[checks.not_a_server_error]
expected-statuses = ["2xx", "3xx", "4xx", "502", "503", "504"]
[dictionaries]
names.values = ["stock_level", "echo", "refund"]
versions.values = ["1.0.0", "1.1.0"]
[parameters]
"path.name" = { dictionary = "names", probability = 0.8 }
"path.version" = { dictionary = "versions", probability = 0.8 }
"""


@pytest.fixture(scope="module")
def gateway(module_mesh, model):
    return open_shop(module_mesh, "--model-url", model.url, "--model", "scripted")


def operations(document):
    return {
        (method.upper(), path): operation
        for path, item in document["paths"].items()
        for method, operation in item.items()
        if method != "parameters"
    }


async def test_it_has_exactly_the_endpoints_that_are_served(consul, tmp_path):
    anywhere = Address("127.0.0.1", 0)
    where = (anywhere, anywhere, ConsulSettings(consul.address), Mesh("openapi"))
    async with open_gateway(Settings(*where, str(tmp_path / "db"), drain_notice=0)) as opened:
        served = {(e.method, e.path): e.rule is Rule.PUBLIC for e in opened.endpoints}
    described = operations(openapi_document())
    assert served == {key: operation.get("security") == [] for key, operation in described.items()}


def closed(part):
    """Refuses a field that the document does not name. Published, that would break old clients."""
    if isinstance(part, list):
        return [closed(child) for child in part]
    if not isinstance(part, dict):
        return part
    more = {"additionalProperties": False} if "properties" in part else {}
    return more | {name: closed(child) for name, child in part.items()}


def test_every_operations_reply_has_just_the_described_fields(gateway, model):
    document = gateway.get("/openapi.json", key="").json
    described = operations(document)
    components = closed(document["components"])
    names = {"name": "stock_level", "version": "1.1.0", "file": "main.js"}
    seen = set()

    def ask(method, path, body=None, query="", status=200, **given):
        reply = gateway.request(method, path.format(**names | given) + query, body)
        assert reply.status == status, reply.text
        response = described[method, path]["responses"][str(status)]
        media = response["content"][reply.headers.get_content_type()] if reply.text else None
        if reply.headers.get_content_type() == "application/json":
            schema = closed(media["schema"]) | {"components": components}
            jsonschema_rs.validate(schema, reply.json, validate_formats=True)
        seen.add(described[method, path]["operationId"])
        return reply

    def is_counted():
        traced = ask("POST", f"{skill}/invoke", {"arguments": ITEM}).json["trace_id"]
        return ask("POST", "/v1/feedback", {"trace_id": traced, "score": 0.5}).json["counted"]

    skill = "/v1/skills/{name}"
    held = ask("POST", f"{skill}/invoke", {"arguments": {"cents": 1}}, status=428, name="refund")
    ask("GET", "/v1/approvals")
    ask("POST", "/v1/approvals/{id}", {"approve": True}, id=held.json["error"]["approval_id"])
    assert ask("GET", "/v1/approvals/{id}", id=held.json["error"]["approval_id"]).json["result"]
    ask("POST", f"{skill}/invoke", {}, status=422, name="checkout")
    ask("POST", "/v1/tool_calls", {"tool_calls": [{"id": "1", "function": {"name": "echo"}}]})
    job = ask("POST", f"{skill}/jobs", {"arguments": ITEM}, status=202).json["id"]
    assert ask("GET", "/v1/jobs/{id}", query="?wait=60", id=job).json["result"]
    ask("POST", "/v1/jobs/{id}/resume", status=400, id=job)
    ask("DELETE", "/v1/jobs/{id}", id=job)
    model.script("Hello.")
    ask("POST", "/v1/chat/completions", {"messages": [{"role": "user", "content": "Hi"}]})
    ask("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    contract = ask("GET", skill + "/versions/{version}").json
    ask("POST", f"{skill}/check", {"contract": contract})
    ask("GET", f"{skill}/diff", query="?old=1.1.0&new=1.0.0")
    for end in ("abort", "promote"):
        ask("POST", f"{skill}/rollout", {"version": "1.1.0", "shadow": True})
        for order in ("pause", "resume", end):
            ask("POST", f"{skill}/rollout/{order}", {})
    ask("POST", f"{skill}/undo")
    for end in ("abort", "promote"):
        options = {"version": "1.1.0", "within": "7d", "first": ["user:ada"], "accept": ["output"]}
        names["id"] = ask("POST", f"{skill}/rollout", options, name="stock_*").json["id"]
        ask("POST", "/v1/rollouts/{id}/resume")
        # A call that draws the canary is rescued by the stable version, and does not count.
        eventually(is_counted)
        for order in ("pause", end):
            ask("POST", f"/v1/rollouts/{{id}}/{order}", {"reason": "A test."})
    ask("POST", f"{skill}/undo", {"revision": 1}, status=409)
    ask("POST", f"{skill}/undo", {"revision": ask("GET", f"{skill}/route").json["revision"]})
    assert ask("POST", f"{skill}/replay", {"version": "1.1.0"}).json["replayed"] == 1
    ask("POST", f"{skill}/rollout", {"version": "1.1.0", "replay": 5})
    eventually(lambda: ask("GET", f"{skill}/rollout").json["changed"])
    ask("PUT", f"{skill}/route", {"weights": {"1.0.0": 100}})
    ask("POST", f"{skill}/disable", {"version": "1.1.0"})
    ask("DELETE", skill + "/versions/{version}", query="?force=true")
    ask("POST", f"{skill}/enable", {"version": "1.1.0"})
    ask("DELETE", skill, query="?force=true", name="dawdle")
    ask("GET", skill, status=404, name="dawdle")
    for method, path in described:
        if path.startswith("/.well-known/"):
            # This gateway has no `oidc`. test_metadata.py checks the metadata against its schema.
            ask(method, path, status=404 if method == "GET" else 204)
        elif method == "GET" and path not in (
            "/mcp",
            f"{skill}/diff",
            "/v1/models",
            "/v1/approvals/{id}",
            "/v1/jobs/{id}",
        ):
            ask(method, path)
    assert seen == {o["operationId"] for o in described.values()} - {
        "followMcpChanges",
        "listModels",
    }


def schemathesis():
    """In a virtual environment of its own, since it needs an older jsonschema-rs than we do."""
    folder = platformdirs.user_cache_path("skillway") / SCHEMATHESIS.replace("==", "-")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            uv, python = (sys.executable, "-m", "uv", "--quiet"), folder / "venv/bin/python"
            subprocess.run(
                [*uv, "venv", "--clear", "-p", sys.executable, folder / "venv"], check=True
            )
            subprocess.run([*uv, "pip", "install", "-p", python, SCHEMATHESIS], check=True)
            (folder / "complete").touch()
    return folder / "venv/bin/schemathesis"


@pytest.mark.slow
def test_schemathesis_finds_no_crash_and_no_reply_outside_it(gateway, model, tmp_path):
    model.script(*["Hello."] * 10_000)
    (tmp_path / "schemathesis.toml").write_text(FUZZING)
    command = [schemathesis(), "run", f"{gateway.url}/openapi.json", "--checks", CHECKS]
    command += ["--header", f"Authorization: Bearer {gateway.key}", "--seed", "1", "--no-color"]
    command += ["--phases", "examples,fuzzing", "--max-examples", os.getenv("FUZZ_EXAMPLES", "12")]
    command += ["--suppress-health-check", "all", "--generation-database", "none"]
    done = subprocess.run(
        command, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr
    # It leaves out the document's own path.
    assert f"Tested: {len(operations(openapi_document())) - 1}" in done.stdout
    assert "Traceback" not in gateway.process.log
