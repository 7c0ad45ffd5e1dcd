"""Runs the snippets of docs/clients.md and docs/examples.md."""

import asyncio
import json
import secrets
import subprocess
import sys
from string import Template

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from tests.canaries.test_stock_agents import LIBRARIES
from tests.canaries.venvs import python_with
from tests.support.data import ROOT
from tests.support.mcp_clients import call_tool
from tests.support.npm import node, node_modules
from tests.support.snippets import commands, snippet
from tools.harness.gateway import run_skillway

pytestmark = pytest.mark.slow

KEY = secrets.token_hex(16)
CONFIG = 'callers: {app: {key_env: KEY, roles: [all]}}\nroles: {all: {skills: ["*"]}}'
IN_OWN_ENVIRONMENT = ("The OpenAI Agents SDK", "LangChain")
SUM = {"expression": "17 * 23"}


@pytest.fixture(scope="module")
def gateway(module_mesh):
    module_mesh.serve("skillway.skill_services.examples.calculator", wait=False)
    module_mesh.skillway(*commands("examples.md", "Examples")[0])
    config = module_mesh.write("gateway.yaml", CONFIG)
    gateway = module_mesh.gateway("--config", config, key=KEY, env={"KEY": KEY})
    for name in ("calculator", "order_place", "order_list", "order_create", "order_cancel"):
        gateway.wait_for(name)
    gateway.wait_for("payment_charge")
    return gateway


@pytest.fixture
def run(module_mesh, gateway, tmp_path):
    def run(heading, program=sys.executable, file="snippet.py", change=("", ""), **variables):
        code = snippet("clients.md", heading).replace(*change)
        code = code.replace("127.0.0.1:8080", gateway.http).replace("127.0.0.1:50051", gateway.grpc)
        (tmp_path / file).write_text(code, encoding="utf-8")
        environment = module_mesh.environment | {"SKILLWAY_API_KEY": KEY, "MODEL": "m"} | variables
        done = subprocess.run(
            [program, file], env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_config_reaches_the_gateway(gateway):
    text = Template(snippet("clients.md", "An MCP client's config")).substitute(
        SKILLWAY_API_KEY=KEY
    )
    server = json.loads(text)["mcpServers"]["skillway"]
    assert server["url"] == "http://127.0.0.1:8080/mcp"
    result = call_tool(gateway, "calculator", SUM, server["headers"], key="")
    assert result["structuredContent"]["result"] == 391


@pytest.mark.parametrize(
    "heading", ["The MCP SDK for Python", "The Python client", "Generated stubs"]
)
def test_python_snippet_calls_a_skill(run, heading):
    assert run(heading).endswith("391\n")


@pytest.mark.parametrize("mode", ['{ pin: "2026-07-28" }', '"auto"', '"legacy"'])
def test_typescript_client_lists_and_calls(run, tmp_path, mode):
    (tmp_path / "node_modules").symlink_to(node_modules("@modelcontextprotocol/client@2.6.0"))
    output = run("The MCP SDK for TypeScript", node(), "snippet.mjs", ('"auto"', mode))
    assert "order_place" in output
    assert output.endswith("391\n")


def test_node_program_calls_a_skill_from_the_exported_protos(run, tmp_path):
    [export] = commands("clients.md", "The protos")
    assert run_skillway(*export, cwd=tmp_path).returncode == 0
    modules = node_modules("@grpc/grpc-js@1.14.7", "@grpc/proto-loader@0.8.1")
    (tmp_path / "node_modules").symlink_to(modules)
    assert run("Node.js", node(), "snippet.mjs") == "391\n"


async def as_openai(request):
    """A scripted model: it calls the calculator, and then repeats what it was told."""
    asked = await request.json()
    assert "calculator" in [tool["function"]["name"] for tool in asked["tools"]]
    if (last := asked["messages"][-1])["role"] == "tool":
        message, reason = {"content": f"{last['tool_call_id']} {text_of(last['content'])}"}, "stop"
    else:
        function = {"name": "calculator", "arguments": json.dumps(SUM)}
        call = {"id": "call_7", "type": "function", "function": function}
        message, reason = {"tool_calls": [call]}, "tool_calls"
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
    reply = {"id": "1", "object": "chat.completion", "created": 1, "model": "m"}
    return web.json_response(reply | {"choices": [choice]})


async def as_openai_responses(request):
    asked = await request.json()
    assert "calculator" in [tool["name"] for tool in asked["tools"]]
    if (last := asked["input"][-1]).get("type") == "function_call_output":
        text = f"{last['call_id']} {text_of(last['output'])}"
        content = [{"type": "output_text", "text": text, "annotations": []}]
        item = {"type": "message", "role": "assistant", "content": content}
    else:
        item = {"type": "function_call", "call_id": "call_7", "name": "calculator"}
        item["arguments"] = json.dumps(SUM)
    reply = {"id": "1", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
    return web.json_response(reply | {"output": [item | {"id": "1", "status": "completed"}]})


def text_of(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


async def as_anthropic(request):
    asked = await request.json()
    assert "calculator" in [tool["name"] for tool in asked["tools"] if tool["input_schema"]]
    if isinstance(last := asked["messages"][-1]["content"], list):
        text = f"{last[0]['tool_use_id']} {last[0]['content']}"
        block, reason = {"type": "text", "text": text}, "end_turn"
    else:
        block = {"type": "tool_use", "id": "call_7", "name": "calculator", "input": SUM}
        reason = "tool_use"
    return web.json_response({"role": "assistant", "content": [block], "stop_reason": reason})


@pytest.mark.parametrize(
    "heading", ["pydantic-ai", "The OpenAI SDK", "The Anthropic SDK", *IN_OWN_ENVIRONMENT]
)
async def test_loop_runs_the_models_call(run, heading):
    python = python_with(*LIBRARIES) if heading in IN_OWN_ENVIRONMENT else sys.executable
    app = web.Application()
    app.router.add_post("/chat/completions", as_openai)
    app.router.add_post("/responses", as_openai_responses)
    app.router.add_post("/v1/messages", as_anthropic)
    async with Server(app) as server:
        url = str(server.make_url(""))
        variables = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
        variables |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "none"}
        # It would send its traces to OpenAI.
        variables["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
        output = await asyncio.to_thread(run, heading, python, **variables)
    assert json.loads(output.partition("call_7 ")[2])["result"] == 391


def test_order_is_undone(gateway):
    placed, listed = (gateway.cli(*c) for c in commands("examples.md", "An order that is undone"))
    assert placed.returncode == 1
    assert "order_cancel" in (placed.stdout + placed.stderr).partition("undone")[2]
    assert "cancelled" in listed.stdout


def test_node_skill_is_called_through_its_sidecar(module_mesh, gateway):
    folder = ROOT / "skill_services" / "examples" / "node"
    pins = json.loads((folder / "package.json").read_text())["dependencies"]
    modules = node_modules(*(f"{name}@{version}" for name, version in pins.items()))
    server = module_mesh.start([node(), folder / "server.js", 0], {"NODE_PATH": str(modules)})
    address = server.wait_until(lambda: server.log.partition("Listening on ")[2].strip())
    module_mesh.skillway(*commands("examples.md", "The Node.js skill")[0][:-1], address)
    gateway.wait_for("word_count")
    assert gateway.invoke("word_count", {"text": "Hi, 世界"}).data == {"words": 2, "characters": 6}
    assert gateway.invoke("word_count", {"text": " "}).code == "skill_error"
