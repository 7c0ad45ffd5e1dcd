import asyncio
import json
import shlex
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from skillway.contracts.errors import SkillwayError
from skillway.skill_services.adapters.mcp import mcp_skills
from skillway.testing import ainvoke
from tools.harness.ports import reserved_port

SERVER = Path(__file__).with_name("wrapped_server.py")
IMAGE = {"type": "image", "data": "aGk=", "mimeType": "image/png"}
TREE = {
    "type": "object",
    "properties": {"size": {"$ref": "#/$defs/size"}, "child": {"$ref": "#"}},
    "$defs": {"size": {"type": ["integer", "null"]}},
}


def tool(name, **fields):
    return {"name": name, "inputSchema": {"type": "object"}, **fields}


@pytest.fixture
def listing(tmp_path):
    path = tmp_path / "my tools.json"

    def write(*tools):
        path.with_suffix(".new").write_text(json.dumps(tools))
        path.with_suffix(".new").replace(path)
        return shlex.join([sys.executable, str(SERVER), str(path)])

    return write


def by_name(skills):
    return {skill.contract.name: skill for skill in skills}


async def until_ready(skill, wanted):
    async with asyncio.timeout(60):
        while await skill.ready() != wanted:
            await asyncio.sleep(0.02)


async def test_results_keep_text_images_and_structured_content(listing):
    async with mcp_skills(listing(tool("reply", outputSchema=TREE)), "1.0.0") as (reply,):
        result = {
            "content": [{"type": "text", "text": "你好"}, IMAGE],
            "structuredContent": {"size": 9007199254740993, "child": {"size": None}},
        }
        assert (await ainvoke(reply, result)).unwrap() == result

        broken = result | {"structuredContent": {"child": {"size": "big"}}}
        assert (await ainvoke(reply, broken)).error.code == "invalid_output"

        failed = (await ainvoke(reply, result | {"isError": True})).error
        assert (failed.code, failed.message, failed.details) == ("skill_error", "你好", result)


async def test_tools_get_safe_names_and_effects_and_a_bad_one_is_left_out(listing, caplog):
    names = ["repo.issues/list", "repo_issues_list", "x" * 80, "x" * 81, "查询", "3d"]
    command = listing(
        *map(tool, names),
        tool("look", annotations={"readOnlyHint": True}),
        tool("put", annotations={"idempotentHint": True}),
        tool("remote", inputSchema={"type": "object", "$ref": "other.json"}),
    )
    async with mcp_skills(command, "1.0.0", prefix="gh_") as skills:
        reached = [(await ainvoke(skill, {})).data["structuredContent"] for skill in skills]
    assert [seen["tool"] for seen in reached] == [*names, "look", "put"]
    assert [skill.contract.effect for skill in skills] == ["write"] * 6 + ["read", "idempotent"]
    assert len(by_name(skills)) == 8
    assert skills[0].contract.name == "gh_repo_issues_list_e0cd5db5"
    assert "'remote' cannot be served" in caplog.text
    assert not psutil.pid_exists(reached[0]["pid"])


async def test_shared_server_that_dies_mid_call_is_restarted_and_the_call_is_not(
    listing, monkeypatch
):
    for name in ("GITHUB_TOKEN", "CONSUL_HTTP_TOKEN", "SKILLWAY_API_KEY"):
        monkeypatch.setenv(name, "secret")
    command = listing(tool("exit"), tool("surroundings"))
    async with mcp_skills(command, "1.0.0", shared=True) as (die, look):
        assert (await ainvoke(die, {})).error.code == "outcome_unknown"
        assert not await look.ready()
        assert (await ainvoke(look, {})).error.code == "unavailable"
        await until_ready(look, True)
        seen = (await ainvoke(look, {})).unwrap()["structuredContent"]
    assert "GITHUB_TOKEN" in seen["environment"]
    assert not {"CONSUL_HTTP_TOKEN", "SKILLWAY_API_KEY"} & set(seen["environment"])


async def test_server_that_dies_of_the_newer_greeting_gets_the_older_one(listing):
    async with mcp_skills(listing(tool("echo")) + " --early", "1.0.0") as (echo,):
        assert (await ainvoke(echo, {"a": 1})).data["structuredContent"]["arguments"] == {"a": 1}


async def test_changed_or_dropped_tool_stops_being_served(listing, caplog):
    original = [tool("announce"), tool("changed"), tool("dropped")]
    async with mcp_skills(listing(*original), "1.0.0", shared=True) as (announce, changed, dropped):
        listing(tool("announce"), tool("changed", annotations={"readOnlyHint": True}))
        await ainvoke(announce, {})
        await until_ready(changed, False)
        assert (await announce.ready(), await dropped.ready()) == (True, False)
        assert (await ainvoke(changed, {})).error.code == "unavailable"
        assert "changed 1.0.0 is no longer served: the server has changed its effect" in caplog.text

        listing(*original)
        await ainvoke(announce, {})
        await until_ready(changed, True)


async def test_http_server_gets_credentials_and_is_unhealthy_while_down(listing, monkeypatch):
    monkeypatch.setenv("SKILLWAY_UPSTREAM_HEADERS", "Authorization: Bearer abc\r\nX-Team: a:b\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*shlex.split(listing(tool("surroundings"))), "--port", str(port)]
    servers = [subprocess.Popen(command)]
    try:
        async with asyncio.timeout(60):
            while not psutil.Process(servers[0].pid).net_connections():
                await asyncio.sleep(0.05)
        async with mcp_skills(f"http://127.0.0.1:{port}/mcp", "1.0.0") as (look,):
            headers = (await ainvoke(look, {})).unwrap()["structuredContent"]["headers"]
            assert (headers["authorization"], headers["x-team"]) == ("Bearer abc", "a:b")
            servers[0].kill()
            await until_ready(look, False)
            servers.append(subprocess.Popen(command))
            await until_ready(look, True)
            assert (await ainvoke(look, {})).unwrap()["structuredContent"]["pid"] == servers[1].pid
    finally:
        for server in servers:
            server.kill()
            server.wait()


async def test_current_protocol_carries_each_users_token_and_marked_arguments(listing, monkeypatch):
    monkeypatch.setenv("SKILLWAY_UPSTREAM_HEADERS", "X-Api-Key: the-operators")
    marked = {"type": "object", "properties": {"zone": {"type": "string", "x-mcp-header": "Zone"}}}
    port = reserved_port()
    command = shlex.split(listing(tool("surroundings", inputSchema=marked)))
    server = subprocess.Popen([*command, "--port", str(port)])
    try:
        async with asyncio.timeout(60):
            while not psutil.Process(server.pid).net_connections():
                await asyncio.sleep(0.05)
        async with mcp_skills(f"http://127.0.0.1:{port}/mcp", "1.0.0") as (look,):
            tokens = [(user, f"token-of-{user}-{n}") for n in range(3) for user in ("ann", "bob")]
            results = await asyncio.gather(
                *(ainvoke(look, {"zone": "eu"}, user=user, access_token=t) for user, t in tokens)
            )
    finally:
        server.kill()
        server.wait()
    for (_, token), result in zip(tokens, results, strict=True):
        seen = result.unwrap()["structuredContent"]
        assert seen["authorization_reversed"][::-1] == f"Bearer {token}"
        assert seen["headers"]["authorization"] == "Bearer ***"
        assert seen["headers"]["mcp-protocol-version"] == "2026-07-28"
        assert seen["headers"]["mcp-param-zone"] == "eu"
        assert "x-api-key" not in seen["headers"]


async def test_sse_server_gets_users_tokens_and_is_reached_again_after_a_crash(listing):
    port = reserved_port()
    tools = listing(tool("surroundings"), tool("exit"))
    command = [*shlex.split(tools), "--port", str(port), "--sse"]
    servers = [subprocess.Popen(command)]
    try:
        async with asyncio.timeout(60):
            while not psutil.Process(servers[0].pid).net_connections():
                await asyncio.sleep(0.05)
        async with mcp_skills(f"http://127.0.0.1:{port}/events", "1.0.0") as (look, die):
            for token in ("first-token", "second-token"):
                seen = await seen_by(look, "ann", access_token=token)
                assert seen["authorization_reversed"][::-1] == f"Bearer {token}"
                assert seen["headers"]["authorization"] == "Bearer ***"
            assert (await ainvoke(die, {})).error.code == "outcome_unknown"
            await until_ready(look, False)
            servers.append(subprocess.Popen(command))
            await until_ready(look, True)
            assert (await seen_by(look, "ann", access_token="third-token"))["pid"] == servers[1].pid
    finally:
        for server in servers:
            server.kill()
            server.wait()


async def test_each_process_may_tell_another_time_of_day(listing):
    async with mcp_skills(listing(tool("draft", description="It is $NOW.")), "1.0.0") as (draft,):
        assert (await seen_by(draft, "ann"))["draft"] == ["by ann"]


async def seen_by(skill, user, caller="app", **context):
    result = await ainvoke(skill, {"text": f"by {user}"}, caller=caller, user=user, **context)
    return result.unwrap()["structuredContent"]


async def test_each_caller_and_user_has_a_process_and_a_full_pool_closes_an_idle_one(listing):
    async with mcp_skills(listing(tool("draft")), "1.0.0", max_sessions=2) as (draft,):
        ann, bob = await asyncio.gather(seen_by(draft, "ann"), seen_by(draft, "bob"))
        assert (ann["draft"], bob["draft"]) == (["by ann"], ["by bob"])
        assert (await seen_by(draft, "ann"))["draft"] == ["by ann", "by ann"]
        elsewhere = await seen_by(draft, "ann", caller="other")
        assert elsewhere["draft"] == ["by ann"]
        assert (psutil.pid_exists(ann["pid"]), psutil.pid_exists(bob["pid"])) == (True, False)
    assert not psutil.pid_exists(ann["pid"])
    assert not psutil.pid_exists(elsewhere["pid"])


async def test_shared_process_serves_everyone_but_never_a_call_with_a_token(listing):
    async with mcp_skills(listing(tool("draft")), "1.0.0", shared=True) as (draft,):
        await seen_by(draft, "ann")
        refused = await ainvoke(draft, {"text": "x"}, user="cy", access_token="token-of-cy")
        assert refused.error.code == "skill_error"
        assert "was not run" in refused.error.message
        assert "stdio" in refused.error.message
        assert (await seen_by(draft, "bob"))["draft"] == ["by ann", "by bob"]


async def test_process_that_dies_takes_only_its_own_users_state(listing):
    async with mcp_skills(listing(tool("draft"), tool("exit")), "1.0.0") as (draft, die):
        await asyncio.gather(seen_by(draft, "ann"), seen_by(draft, "bob"))
        assert (await ainvoke(die, {}, caller="app", user="ann")).error.code == "outcome_unknown"
        assert await draft.ready()
        assert (await seen_by(draft, "ann"))["draft"] == ["by ann"]
        assert (await seen_by(draft, "bob"))["draft"] == ["by bob", "by bob"]


@pytest.mark.slow
async def test_process_that_hangs_is_replaced(listing):
    command = listing(tool("draft"), tool("freeze"))
    async with mcp_skills(command, "1.0.0", timeout=1) as (draft, freeze):
        before = await seen_by(draft, "ann", deadline=time.time() + 60)
        assert (await ainvoke(freeze, {}, caller="app", user="ann")).error.code == "timeout"
        async with asyncio.timeout(60):
            while psutil.pid_exists(before["pid"]):
                await asyncio.sleep(0.1)
        assert (await seen_by(draft, "ann", deadline=time.time() + 60))["draft"] == ["by ann"]


async def test_new_process_of_another_release_gets_no_call(listing, caplog):
    async with mcp_skills(listing(tool("draft")), "1.0.0") as (draft,):
        listing(tool("draft", inputSchema={"type": "object", "required": ["to"]}))
        assert (await ainvoke(draft, {"text": "x"})).error.code == "unavailable"
        async with asyncio.timeout(60):
            while "draft 1.0.0 is no longer served" not in caplog.text:
                await asyncio.sleep(0.05)
        assert not await draft.ready()


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("no-such-program --token hunter2", "no program 'no-such-program'"),
        ("TOKEN=hunter2 node server.js", "not run by a shell"),
        ('node "hunter2', "a command in quotes"),
        ("", "a command in quotes"),
        (f"{sys.executable} -c pass hunter2", "has exited"),
        ("http://me:hunter2@127.0.0.1:{port}/mcp?key=hunter2", "cannot be reached"),
    ],
)
async def test_wrong_target_gets_one_message_without_its_secrets(target, reason):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(SkillwayError, match=reason) as raised:
            async with mcp_skills(target.format(port=closed.getsockname()[1]), "1.0.0"):
                pass
    assert "hunter2" not in str(raised.value)


async def test_write_whose_stream_cannot_be_resumed_is_not_said_to_be_unrun():
    async def answer(request):
        message = await request.json()
        if message["method"] == "tools/call":
            stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
            await stream.prepare(request)
            await stream.write(b"id: 1\nretry: 10\ndata: \n\n")
            await next(iter(server.runner.sites)).stop()
            for connection in server.runner.server.connections:
                connection.transport.close()
            return stream
        about = {"protocolVersion": "2025-11-25", "serverInfo": {"name": "x", "version": "1"}}
        outcome = {
            "initialize": {"result": about | {"capabilities": {"tools": {}}}},
            "tools/list": {"result": {"tools": [tool("pay")]}},
        }.get(message["method"], {"error": {"code": -32601, "message": "Unknown."}})
        if "id" not in message:
            return web.Response(status=202)
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], **outcome})

    app = web.Application()
    app.router.add_post("/mcp", answer)
    async with Server(app) as server, mcp_skills(str(server.make_url("/mcp")), "1.0.0") as [pay]:
        assert (await ainvoke(pay, {})).error.code == "outcome_unknown"
