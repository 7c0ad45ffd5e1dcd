import asyncio
import base64
import json
import os
import shlex
import signal
import sys
from functools import partial
from itertools import count
from pathlib import Path

import psutil
import pytest

from tests.skill_services.adapters.scripted_mcp import scripted_mcp, until
from tests.support.data import rows
from tests.support.mcp_clients import PROTOCOLS, call_tool, connect, rpc
from tests.support.npm import node, node_modules
from tools.harness.ports import reserved_port
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

SERVER = Path(__file__).with_name("wrapped_server.py")
PICTURE = b"\x89PNG\r\n\x1a\n\xff"


@pytest.fixture(scope="module")
def gateway(module_mesh):
    return module_mesh.gateway()


def wrap(mesh, file, tools, *options, flags=()):
    command = [sys.executable, str(SERVER), str(mesh.write(file, json.dumps(tools))), *flags]
    return mesh.serve("--mcp", shlex.join(command), *options, wait=False)


def with_filesystem_server(folder):
    """Installs the official filesystem server there, and returns the variables for running it."""
    modules = node_modules("@modelcontextprotocol/server-filesystem@2026.8.31")
    (folder / "node_modules").symlink_to(modules)
    return {"PATH": f"{node().parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.manual("adapters.md", "An MCP server")
async def test_official_filesystem_server_works_and_is_restarted(module_mesh, gateway, manual):
    folder = module_mesh.folder
    path = with_filesystem_server(folder)
    (folder / "notes").mkdir()
    (folder / "notes" / "a.png").write_bytes(PICTURE)
    adapter = module_mesh.skillway(*shlex.split(*manual.take("sh"))[1:], env=path)
    for name in ("write_file", "read_text_file", "read_media_file"):
        gateway.wait_for(f"fs_{name}")

    note = {"path": str(folder / "notes" / "a.txt")}
    for protocol in PROTOCOLS:
        async with connect(gateway, protocol) as client:
            await client.call_tool("fs_write_file", note | {"content": f"你好 {protocol}"})
            text = await client.call_tool("fs_read_text_file", note)
            image = await client.call_tool("fs_read_media_file", {"path": "a.png"})
            missing = await client.call_tool("fs_read_text_file", {"path": "b.txt"})
        assert text.content[0].text == text.structured_content["content"] == f"你好 {protocol}"
        assert base64.b64decode(image.content[0].data) == PICTURE
        assert missing.is_error
        assert missing.content[0].text.startswith("ENOENT")

    for child in psutil.Process(adapter.pid).children(recursive=True):
        child.send_signal(signal.SIGKILL)
    adapter.wait_until(lambda: "is back" in adapter.log)
    eventually(lambda: gateway.invoke("fs_read_text_file", note).data)
    children = psutil.Process(adapter.pid).children(recursive=True)
    assert adapter.stop() == 0
    eventually(lambda: not any(child.is_running() for child in children))


@pytest.mark.parametrize(
    ("options", "seen"), [(["--prefix", "own_"], ["bob"]), (["--shared"], ["ann", "bob"])]
)
def test_second_user_sees_the_firsts_state_only_if_shared(module_mesh, gateway, options, seen):
    tools = [{"name": "draft", "inputSchema": {"type": "object"}}]
    adapter = wrap(module_mesh, "draft.json", tools, "--version", "1.0.0", *options)
    name = "draft" if "--shared" in options else "own_draft"
    gateway.wait_for(name)
    for user in ("ann", "bob"):
        result = call_tool(gateway, name, {"text": user}, headers={"X-User-Id": user})
    assert result["structuredContent"]["draft"] == seen
    children = psutil.Process(adapter.pid).children(recursive=True)
    assert adapter.stop() == 0
    eventually(lambda: not any(child.is_running() for child in children))


@pytest.mark.parametrize("build", [(), ("--build", "a1")])
def test_time_of_day_is_served_under_its_registered_words(module_mesh, gateway, build):
    name = f"clock{len(build)}"
    tools = [{"name": name, "description": "It is $NOW.", "inputSchema": {"type": "object"}}]
    options = ("--version", "1.0.0", "--shared", *build)
    replicas = [wrap(module_mesh, f"clock{n}.json", tools, *options) for n in range(2)]
    eventually(lambda: gateway.healthy(name) == 2)
    assert [replica.stop() for replica in replicas] == [0, 0]

    again = wrap(module_mesh, "clock.json", tools, *options)
    again.wait_until(lambda: "Serving " in again.log)
    assert f"has reworded {name}" in again.log
    eventually(lambda: gateway.invoke(name, {}).code == "success")

    tools[0]["inputSchema"]["required"] = ["zone"]
    changed = wrap(module_mesh, "changed.json", tools, *options)
    eventually(lambda: "already registered with another contract" in changed.log)
    again.stop()


@pytest.mark.parametrize("status", [429, 500])
async def test_write_outlasts_refused_listings_and_a_429_reaches_the_caller(
    module_mesh, gateway, status
):
    name = f"pay{status}"
    invoke = partial(asyncio.to_thread, gateway.invoke, name)
    async with scripted_mcp({"name": name, "inputSchema": {}}) as server:
        options = ("--version", "1.0.0", "--shared", "--timeout", "120")
        adapter = module_mesh.serve("--mcp", server.url, *options, wait=False)
        await asyncio.to_thread(gateway.wait_for, name)
        server.refuse("tools/call", 429, times=1, retry_after="7")
        refused = await invoke({})
        assert (refused.code, refused.headers["Retry-After"]) == ("overloaded", "7")

        write = asyncio.create_task(invoke({"hold": True}))
        await until(lambda: server.held)
        server.refuse("tools/list", status)
        await until(lambda: "Listing its tools again" in adapter.log)
        await asyncio.to_thread(eventually, lambda: gateway.healthy(name) == (status == 429))
        server.release.set()
        assert (await write).code == "success"
        assert server.seen["tools/call"] == 2
        await asyncio.to_thread(adapter.stop)


def test_effect_option_overrides_a_hint(module_mesh, gateway):
    hints = {"readOnlyHint": True, "destructiveHint": True}
    tools = [{"name": n, "inputSchema": {"type": "object"}, "annotations": hints} for n in "ab"]
    options = ("--version", "1.0.0", "--prefix", "hinted_", "--effect", "hinted_a=read")
    adapter = wrap(module_mesh, "hinted.json", tools, *options)
    for name in "ab":
        gateway.wait_for(f"hinted_{name}")
    shown = {
        t["name"]: t["annotations"] for t in rpc(gateway, "tools/list").json["result"]["tools"]
    }
    assert shown["hinted_a"] == {"readOnlyHint": True, "idempotentHint": True}
    assert shown["hinted_b"] == hints | {"readOnlyHint": False, "idempotentHint": False}
    adapter.stop()


@pytest.mark.manual("adapters.md", "Setting the effect")
def test_last_matching_effect_option_wins(mesh, manual):
    path = with_filesystem_server(mesh.folder)
    module = "@modelcontextprotocol/server-filesystem/dist/index.js"
    mesh.write("server.js", f'process.argv.push("."); import("{module}");')
    mesh.skillway(*shlex.split(*manual.take("sh"))[1:], env=path)
    gateway = mesh.gateway()
    for name, effect in {"search_files": "read", "read_text_file": "write"}.items():
        gateway.wait_for(name)
        assert gateway.versions(name)["1.0.0"]["effect"] == effect


async def test_real_definitions_come_out_as_they_went_in(module_mesh, gateway):
    tools = rows("mcp_tools.jsonl")
    wrap(module_mesh, "github.json", tools, "--version", "1.0.0")
    for tool in tools:
        gateway.wait_for(tool["name"])
    for protocol in PROTOCOLS:
        async with connect(gateway, protocol) as client:
            listed = {tool.name: tool for tool in (await client.list_tools()).tools}
        for tool in tools:
            shown = listed[tool["name"]].model_dump(by_alias=True, exclude_none=True)
            assert shown["description"] == tool["description"]
            assert shown["inputSchema"] == tool["inputSchema"]
            assert "outputSchema" not in shown
            assert meaning(shown["annotations"]) == meaning(tool["annotations"])


def meaning(annotations):
    """In MCP, `idempotentHint` says nothing about a tool that only reads."""
    return annotations | ({"idempotentHint": None} if annotations["readOnlyHint"] else {})


def test_rollout_withdraws_the_faulty_release_of_a_server(module_mesh, gateway):
    tools = [{"name": "repo.issues/list", "inputSchema": {"type": "object"}}]
    tools[0]["annotations"] = {"readOnlyHint": True}
    name = "repo_issues_list_e0cd5db5"
    wrap(module_mesh, "one.json", tools, "--version", "1.0.0", "--shared")
    gateway.wait_for(name, "1.0.0")
    wrap(module_mesh, "two.json", tools, "--version", "2.0.0", "--shared", flags=["--faulty"])
    gateway.wait_for(name, "2.0.0")
    started = gateway.cli("rollout", "start", name, "2.0.0", "--steps", "25,100")
    assert started.returncode == 0, started.stderr
    users = count()

    def state_after_some_calls():
        for _ in range(20):
            result = call_tool(gateway, name, headers={"X-User-Id": f"user{next(users)}"})
            assert not result["isError"] or pytest.fail(f"a user saw the fault: {result}")
        return gateway.get(f"/v1/skills/{name}/rollout").json["state"]

    eventually(lambda: state_after_some_calls() == "rolled_back")
    assert gateway.weights(name) == {"1.0.0": 100}
    assert call_tool(gateway, name)["structuredContent"]["tool"] == "repo.issues/list"


@pytest.mark.manual("rest-apis.md", "Serve an API")
def test_rest_api_is_called_through_its_public_document(module_mesh, gateway, manual):
    examples = node_modules("@readme/oas-examples@8.2.2") / "@readme" / "oas-examples"
    (module_mesh.folder / "petstore.yaml").symlink_to(examples / "3.0" / "yaml" / "petstore.yaml")
    (module_mesh.folder / "site" / "v2" / "pet").mkdir(parents=True)
    module_mesh.write("site/v2/pet/7", "Rex")
    port = reserved_port()
    module_mesh.start([sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", "site", port])
    command = shlex.split(*manual.take("sh"))[1:]
    module_mesh.skillway(*(part.replace(":9000", f":{port}") for part in command))
    gateway.wait_for("shop_getPetById")
    assert gateway.invoke("shop_getPetById", {"petId": 7}).data == "Rex"
    assert gateway.invoke("shop_getPetById", {"petId": 8}).json["error"]["details"]["status"] == 404
    assert gateway.invoke("shop_deletePet", {"petId": 7}).code == "unknown_skill"


async def test_a_wrapped_servers_progress_is_passed_on(module_mesh, gateway):
    schema = {"type": "object", "properties": {"until": {"type": "string"}}}
    tools = [{"name": "report", "inputSchema": schema}]
    wrap(module_mesh, "reporting.json", tools, "--version", "1.0.0")
    gateway.wait_for("report")
    seen, first, second = [], module_mesh.folder / "first", module_mesh.folder / "second"

    async def note(*progress):
        seen.append(progress)
        first.touch()

    async with connect(gateway) as client:
        await client.call_tool("report", {"until": str(first)}, progress_callback=note)
    assert seen == [(1, 4, "reading")]

    started = gateway.request(
        "POST", "/v1/skills/report/jobs", {"arguments": {"until": str(second)}}
    )
    progress = eventually(lambda: gateway.get(started.headers["Location"]).json["progress"])
    second.touch()
    assert progress == {"message": "reading", "done": 1, "total": 4}
