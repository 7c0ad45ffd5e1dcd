"""Runs the snippets of docs/clients.md and docs/examples.md."""

import asyncio
import json
import secrets
import shlex
import subprocess
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from tests.canaries.test_stock_agents import LIBRARIES
from tests.canaries.venvs import python_with
from tests.support.data import ROOT
from tests.support.npm import node, node_modules
from tools.harness.gateway import run_skillway

pytestmark = pytest.mark.slow

KEY = secrets.token_hex(16)
CONFIG = 'callers: {app: {key_env: KEY, roles: [all]}}\nroles: {all: {skills: ["*"]}}'
SUM = {"expression": "17 * 23"}


@pytest.fixture(scope="module")
def gateway(module_mesh):
    module_mesh.serve("skillway.skill_services.examples.calculator", wait=False)
    config = module_mesh.write("gateway.yaml", CONFIG)
    gateway = module_mesh.gateway("--config", config, key=KEY, env={"KEY": KEY})
    gateway.wait_for("calculator")
    return gateway


@pytest.fixture
def run(module_mesh, gateway, tmp_path):
    def run(code, program=sys.executable, file="snippet.py", **variables):
        code = code.replace("127.0.0.1:8080", gateway.http).replace("127.0.0.1:50051", gateway.grpc)
        (tmp_path / file).write_text(code, encoding="utf-8")
        environment = module_mesh.environment | {"SKILLWAY_API_KEY": KEY, "MODEL": "m"} | variables
        done = subprocess.run(
            [program, file], env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def arguments_of(command):
    return shlex.split(command)[1:]


@pytest.mark.manual("clients.md", "The MCP SDK for Python", "Generated stubs")
def test_python_programs_call_a_skill(run, manual):
    for program in manual.take("python"):
        assert run(program).endswith("391\n")


@pytest.mark.manual("clients.md", "The MCP SDK for TypeScript")
@pytest.mark.parametrize("mode", ['{ pin: "2026-07-28" }', '"auto"', '"legacy"'])
def test_typescript_client_lists_and_calls(run, tmp_path, manual, mode):
    (tmp_path / "node_modules").symlink_to(node_modules("@modelcontextprotocol/client@2.6.0"))
    [program] = manual.take("js")
    output = run(program.replace('"auto"', mode), node(), "snippet.mjs")
    assert "calculator" in output
    assert output.endswith("391\n")


@pytest.mark.manual("clients.md", "The protos", "Node.js")
def test_node_program_calls_a_skill_from_the_exported_protos(run, tmp_path, manual):
    assert run_skillway(*arguments_of(*manual.take("sh")), cwd=tmp_path).returncode == 0
    modules = node_modules("@grpc/grpc-js@1.14.7", "@grpc/proto-loader@0.8.1")
    (tmp_path / "node_modules").symlink_to(modules)
    [program] = manual.take("js")
    assert run(program, node(), "snippet.mjs") == "391\n"
    with pytest.raises(AssertionError, match=r"FAILED_PRECONDITION.*divides by zero"):
        run(program.replace("17 * 23", "1 / 0"), node(), "snippet.mjs")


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


async def calculated_by_agent(run, program, python=sys.executable):
    """The calculator's result, as the scripted model repeats it in the agent's answer."""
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
        output = await asyncio.to_thread(run, program, python, **variables)
    return json.loads(output.partition("call_7 ")[2])["result"]


@pytest.mark.manual("clients.md", "pydantic-ai", "The Anthropic SDK")
async def test_agents_run_the_models_call(run, manual):
    for program in manual.take("python"):
        assert await calculated_by_agent(run, program) == 391


@pytest.mark.manual("clients.md", "The OpenAI Agents SDK", "LangChain")
async def test_agents_in_their_own_environment_run_the_models_call(run, manual):
    for program in manual.take("python"):
        assert await calculated_by_agent(run, program, python_with(*LIBRARIES)) == 391


@pytest.mark.manual("examples.md", "Examples", "An order that is undone")
def test_order_is_undone(module_mesh, gateway, manual):
    serve, ordering = manual.take("sh")
    module_mesh.skillway(*arguments_of(serve))
    for name in ("order_place", "order_list", "order_create", "order_cancel", "payment_charge"):
        gateway.wait_for(name)
    placed, listed = (gateway.cli(*arguments_of(line)) for line in ordering.splitlines())
    assert placed.returncode == 1
    assert "order_cancel" in (placed.stdout + placed.stderr).partition("undone")[2]
    assert "cancelled" in listed.stdout


@pytest.mark.manual("examples.md", "The Node.js skill")
def test_node_skill_is_called_through_its_sidecar(module_mesh, gateway, manual):
    folder = ROOT / "skill_services" / "examples" / "node"
    pins = json.loads((folder / "package.json").read_text())["dependencies"]
    modules = node_modules(*(f"{name}@{version}" for name, version in pins.items()))
    server = module_mesh.start([node(), folder / "server.js", 0], {"NODE_PATH": str(modules)})
    address = server.wait_until(lambda: server.log.partition("Listening on ")[2].strip())
    module_mesh.skillway(*arguments_of(*manual.take("sh"))[:-1], address)
    gateway.wait_for("word_count")
    assert gateway.invoke("word_count", {"text": "Hi, 世界"}).data == {"words": 2, "characters": 6}
    assert gateway.invoke("word_count", {"text": " "}).code == "skill_error"
