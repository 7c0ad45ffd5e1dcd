"""/openapi.json has every endpoint, and the gateway answers nothing outside it."""

import fcntl
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated

import jsonschema_rs
import platformdirs
import pytest
from aiohttp import web
from msgspec import Meta, Struct

from skillway.discovery.connection import ConsulSettings
from skillway.discovery.mesh import Mesh
from skillway.gateway.app.gateway import open_gateway
from skillway.gateway.app.settings import Settings
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import json_endpoint
from skillway.gateway.fronts.http.openapi.document import openapi_document
from skillway.gateway.fronts.http.openapi.spec import Tag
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


@pytest.fixture(scope="module")
def document(gateway):
    return gateway.get("/openapi.json", key="").json


def operations(document):
    return {
        (method.upper(), path): operation
        for path, item in document["paths"].items()
        for method, operation in item.items()
    }


async def test_it_has_exactly_the_endpoints_that_are_served(document, consul, tmp_path):
    anywhere = Address("127.0.0.1", 0)
    where = (anywhere, anywhere, ConsulSettings(consul.address), Mesh("openapi"))
    async with open_gateway(Settings(*where, str(tmp_path / "db"), drain_notice=0)) as opened:
        served = {(e.method, e.path): e.rule is Rule.PUBLIC for e in opened.endpoints}
    described = operations(document)
    assert served == {key: operation.get("security") == [] for key, operation in described.items()}


def test_the_document_is_consistent(document):
    schemas, described = document["components"]["schemas"], operations(document)
    referred = re.findall(r'"\$ref": "([^"]*)"', json.dumps(document))
    assert set(referred) == {f"#/components/schemas/{name}" for name in schemas}
    assert len({operation["operationId"] for operation in described.values()}) == len(described)
    for schema in schemas.values():
        jsonschema_rs.meta.validate(schema)
    for (_, path), operation in described.items():
        assert operation["summary"], path
        in_path = [each["name"] for each in operation.get("parameters", ()) if each["in"] == "path"]
        assert in_path == re.findall(r"\{(\w+)\}", path)
        for media in operation.get("requestBody", {}).get("content", {}).values():
            if "example" in media:
                validate(document, media["schema"], media["example"])


def test_an_operation_follows_from_its_handlers_signature():
    class Query(Struct):
        word: Annotated[str, Meta(description="What to count.")] | None = None

    class _CountRequest(Struct):
        text: str

    @dataclass
    class CountDocument:
        count: int = 0

    @json_endpoint("POST /count", Rule.PUBLIC, "count", Tag.GATEWAY)
    async def count(request: web.Request, _, query: Query, body: _CountRequest) -> CountDocument:
        """Count a word.

        Case matters.
        """

    made = openapi_document([count])
    operation, schemas = made["paths"]["/count"]["post"], made["components"]["schemas"]
    assert (operation["summary"], operation["description"]) == ("Count a word", "Case matters.")
    word = {"name": "word", "in": "query", "required": False, "description": "What to count."}
    assert operation["parameters"] == [word | {"schema": {"type": "string"}}]
    assert operation["requestBody"]["required"]
    assert schemas["CountRequest"]["required"] == ["text"]
    assert schemas["Count"]["required"] == ["count"]
    assert "Query" not in schemas


def test_two_types_cannot_share_a_published_name():
    class Result(Struct):
        value: int

    @json_endpoint("GET /clash", Rule.PUBLIC, "clash", Tag.GATEWAY)
    async def clash(request: web.Request, _) -> Result:
        """Clashes with the result of a call."""

    with pytest.raises(TypeError, match="published as Result"):
        openapi_document([clash])


def test_the_figures_that_the_first_release_stored_fit_the_schema(document):
    latency, sample = {"p50": 1.5, "p90": 2.0, "p99": None}, {"bad": 0, "total": 9, "rate": 0.0}
    arm = {"count": 9, "latency_ms": latency, "shown": 0, "picked": 0, "pick_rate": None}
    signal = {"name": "faults", "verdict": "passed", "canary": sample, "stable": sample, "needs": 0}
    evidence = {"weight": 0.0, "unit": "calls", "canary": arm, "stable": arm, "signals": [signal]}
    shadow = {
        **dict.fromkeys(("copied", "skipped", "refused", "compared", "differing"), 1),
        **{side: {"failures": 0, "latency_ms": latency} for side in ("canary", "stable")},
        "fields": [{"path": "output.total", "count": 1}],
    }
    figures = {"evidence": evidence, "shadow": shadow}
    validate(document, {"$ref": "#/components/schemas/Figures"}, figures)


def validate(document, schema, value):
    whole = closed(schema | {"components": document["components"]})
    jsonschema_rs.validate(whole, value, validate_formats=True)


def closed(part):
    """Refuses a field that the document does not name. Published, that would break old clients."""
    if isinstance(part, list):
        return [closed(child) for child in part]
    if not isinstance(part, dict):
        return part
    more = {"additionalProperties": False} if "properties" in part else {}
    return more | {name: closed(child) for name, child in part.items()}


def test_every_operations_reply_has_just_the_described_fields(gateway, document, model):
    described = operations(document)
    names = {"name": "stock_level", "version": "1.1.0", "file": "main.js"}
    seen = set()

    def ask(method, path, body=None, query="", status=200, **given):
        reply = gateway.request(method, path.format(**names | given) + query, body)
        assert reply.status == status, reply.text
        response = described[method, path]["responses"][str(status)]
        media = response["content"][reply.headers.get_content_type()] if reply.text else None
        if reply.headers.get_content_type() == "application/json":
            validate(document, media["schema"], reply.json)
        seen.add(described[method, path]["operationId"])
        return reply

    def is_counted():
        traced = ask("POST", f"{skill}/invoke", {"arguments": ITEM}).json["trace_id"]
        return ask("POST", "/v1/feedback", {"trace_id": traced, "score": 0.5}).json["counted"]

    skill = "/v1/skills/{name}"
    held = ask("POST", f"{skill}/invoke", {"arguments": {"cents": 1}}, status=428, name="refund")
    assert ask("GET", "/v1/approvals").json["approvals"]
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
    assert ask("GET", "/v1/audit", query="?kind=chat").json["records"]
    assert ask("POST", "/v1/explain", {"text": "How much tea is in stock?"}).json["skills"]
    ask("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    contract = ask("GET", skill + "/versions/{version}").json
    ask("POST", f"{skill}/check", {"contract": contract})
    ask("GET", f"{skill}/diff", query="?old=1.1.0&new=1.0.0")
    ask("GET", f"{skill}/rollout/options", query="?version=1.1.0")
    for end in ("abort", "promote"):
        ask("POST", f"{skill}/rollout", {"version": "1.1.0", "shadow": True})
        for order in ("pause", "resume", end):
            ask("POST", f"{skill}/rollout/{order}", {})
    ask("GET", f"{skill}/undo")
    ask("POST", f"{skill}/undo")
    for end in ("abort", "promote"):
        options = {"version": "1.1.0", "within": "7d", "first": ["user:ada"], "accept": ["output"]}
        names["id"] = ask("POST", f"{skill}/rollout", options, name="stock_*").json["id"]
        ask("POST", "/v1/rollouts/{id}/resume")
        # A call that draws the canary is rescued by the stable version, and does not count.
        eventually(is_counted)
        assert ask("GET", "/v1/rollouts", query="?active=true").json["rollouts"]
        counted = ask("GET", "/v1/audit", query=f"?rollout={names['id']}").json["records"]
        assert any("score" in record for record in counted)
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
    for by in ("caller", "user", "skill", "version"):
        assert ask("GET", "/v1/usage", query=f"?by={by}").json["rows"]
    assert ask("GET", "/v1/health").json["skills"]
    ask("GET", "/v1/audit", query="?limit=1000")
    for method, path in described:
        if path.startswith("/.well-known/"):
            # This gateway has no `oidc`. test_metadata.py checks the metadata against its schema.
            ask(method, path, status=404 if method == "GET" else 204)
        elif method == "GET" and path not in (
            "/mcp",
            f"{skill}/diff",
            f"{skill}/rollout/options",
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
def test_the_document_is_valid_openapi(document):
    script = "import schemathesis, sys; schemathesis.openapi.from_file(sys.stdin).validate()"
    command = [schemathesis().with_name("python"), "-c", script]
    subprocess.run(command, input=json.dumps(document), text=True, check=True)


@pytest.mark.slow
def test_schemathesis_finds_no_crash_and_no_reply_outside_it(gateway, document, model, tmp_path):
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
    assert f"Tested: {len(operations(document)) - 1}" in done.stdout
    assert "Traceback" not in gateway.process.log
