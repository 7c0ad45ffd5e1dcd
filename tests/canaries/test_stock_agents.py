"""Twelve applications on the OpenAI Agents SDK and LangChain's MCP adapter meet a bad canary."""

import asyncio
import contextlib
import json
from asyncio.subprocess import PIPE
from itertools import count, cycle, groupby
from pathlib import Path

import pytest
from aiohttp import ClientSession, web
from aiohttp.test_utils import TestServer as Server

from tests.canaries.scenario import (
    APPLICATIONS,
    announced,
    deploy_pairs,
    in_turn,
    key_of,
    pair,
    start,
    status,
    wait_for,
)
from tests.canaries.venvs import python_with
from tests.support.mcp_clients import call_tool, rpc
from tools.harness.processes import clean_environment

pytestmark = pytest.mark.slow

PROGRAM = Path(__file__).with_name("stock_agents.py")
# The adapter needs an older MCP SDK than the gateway does.
LIBRARIES = (
    "openai-agents==0.30.0",
    "langchain-mcp-adapters==0.3.2",
    "langchain==1.7.1",
    "langchain-openai==1.8.11",
)
REWORDED = {"description": "The same skill, in other words."}


@pytest.fixture(scope="module", autouse=True)
def skills(module_mesh, gateways):
    specs = pair("alike", new="crash", effect="write")
    for name in ("reworded_before", "reworded_after"):
        specs += pair(name, new="decline", effect="write", changed=REWORDED)
    specs += pair("told", new="decline_on_request", changed=REWORDED)
    specs += pair("drawn", "tenth_off", "tenth_left")
    deploy_pairs(module_mesh, gateways, specs)


async def scripted_model(request):
    """It calls the tool that the question names, and then repeats what it was told."""
    last = (await request.json())["messages"][-1]
    if last["role"] == "tool":
        message, reason = {"content": json.dumps(last["content"])}, "stop"
    else:
        function = {"name": last["content"], "arguments": "{}"}
        call = {"id": "call_1", "type": "function", "function": function}
        message, reason = {"tool_calls": [call]}, "tool_calls"
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
    reply = {"id": "1", "object": "chat.completion", "created": 1, "model": "scripted"}
    return web.json_response(reply | {"choices": [choice]})


def load_balancer(http, gateways):
    """Sends each application's tool calls to the gateways in turn, which is the worst case."""
    turns = {}

    async def forward(request):
        body = await request.read()
        kind = request.headers["Authorization"], b'"tools/call"' in body
        url = next(turns.setdefault(kind, cycle(gateways))).url + "/mcp"
        async with http.request(request.method, url, headers=request.headers, data=body) as reply:
            passed = {k: v for k, v in reply.headers.items() if k != "Transfer-Encoding"}
            response = web.StreamResponse(status=reply.status, headers=passed)
            with contextlib.suppress(ConnectionError):
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    await response.write(chunk)
        return response

    return forward


@contextlib.asynccontextmanager
async def applications(gateways):
    """Gives a function that has each call a skill once, and says which of them succeeded."""
    python = python_with(*LIBRARIES)
    async with ClientSession() as http:
        app = web.Application()
        app.router.add_post("/chat/completions", scripted_model)
        app.router.add_route("*", "/mcp", load_balancer(http, gateways))
        async with Server(app) as server:
            variables = {"OPENAI_BASE_URL": str(server.make_url("")), "OPENAI_API_KEY": "none"}
            variables |= {"LANGSMITH_TRACING": "false"}
            arguments = PROGRAM, str(server.make_url("/mcp")), *map(key_of, APPLICATIONS)
            process = await asyncio.create_subprocess_exec(
                python,
                "-P",
                *arguments,
                stdin=PIPE,
                stdout=PIPE,
                env=clean_environment() | variables,
            )

            async def call(skill):
                process.stdin.write(f"{skill}\n".encode())
                return ["total" in told for told in json.loads(await process.stdout.readline())]

            try:
                yield call
            finally:
                process.kill()
                await process.wait()


async def call_until_it_ends(call, gateways, skill):
    """The rollout's last status, and the most calls that an application has lost in a row."""
    rounds = []
    while (found := status(gateways[0], skill))["state"] == "running":
        rounds.append(await call(skill))
    streaks = [
        len(list(calls))
        for own in zip(*rounds, strict=True)
        for succeeded, calls in groupby(own)
        if not succeeded
    ]
    return found, max(streaks)


async def test_a_session_that_is_sent_back_is_told_that_its_tools_changed(gateways):
    start(gateways, "told", steps=[50, 100])

    def description(gateway, user):
        tools = rpc(gateway, "tools/list", headers={"X-User-Id": user}).json["result"]["tools"]
        return next(tool["description"] for tool in tools if tool["name"] == "told")

    users = (f"user{number}" for number in count())
    user = next(u for u in users if description(gateways[0], u) == REWORDED["description"])
    headers = {"X-User-Id": user, "Authorization": f"Bearer {key_of('ops')}"}
    # A canary with a success is not rolled back for this, so no route changes.
    assert not call_tool(gateways[0], "told", {}, headers)["isError"]
    listen = {"headers": headers | {"Accept": "text/event-stream"}}
    async with ClientSession() as http, http.get(f"{gateways[1].url}/mcp", **listen) as notices:
        calls = [call_tool(gateways[0], "told", {"decline": True}, headers) for _ in range(4)]
        assert [call["isError"] for call in calls] == [True, True, True, False]
        await notices.content.readuntil(b"notifications/tools/list_changed")
    assert description(gateways[1], user) != REWORDED["description"]
    wait_for(gateways, "told", state="running")


def test_calls_are_drawn_one_by_one_unless_they_name_a_session(gateways):
    start(gateways, "drawn", steps=[50, 100], soak=3600)

    def prices(meta):
        params = {"name": "drawn", "_meta": meta}
        replies = in_turn(gateways, 30, lambda gateway, _: rpc(gateway, "tools/call", params))
        return {reply.json["result"]["structuredContent"]["price"] for reply in replies}

    assert len(prices({})) == 2
    assert len(prices({"skillway/session": "one"})) == 1


async def test_a_failing_write_is_rolled_back_and_no_application_loses_six_calls_in_a_row(
    gateways, hook
):
    # An application is one session of a reworded canary, and at 5% none of twelve may get it.
    shares = {"reworded_before": 60, "reworded_after": 60, "alike": 5}
    start(gateways, "reworded_before", steps=[60, 100])

    async with applications(gateways) as call:
        # Each has listed its tools by the end of this, and none lists them again.
        assert all(await call("alike"))
        for skill, share in shares.items():
            if skill != "reworded_before":
                start(gateways, skill, steps=[share, 100])
            ended, most_lost = await call_until_it_ends(call, gateways, skill)
            assert ended["state"] == "rolled_back", ended["reason"]
            assert most_lost <= 5, skill
            announced(hook, ended, "rolled_back")
            assert all(await call(skill))
