"""Users' sessions and tokens, against an HTTP server that keeps state for each session."""

import asyncio
import logging
import time
from itertools import count

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from skillway.skill_services.adapters.mcp import mcp_skills
from skillway.skill_services.adapters.mcp.pool import IDLE_SECONDS
from skillway.testing import ainvoke

OPERATOR = "the-operators-token"
GREETING = {
    "protocolVersion": "2025-11-25",
    "serverInfo": {"name": "drafts", "version": "1"},
    "capabilities": {"tools": {}},
}


class Drafts:
    def __init__(self):
        self.sessions = {}
        self.requests = []
        self.refused = {}
        self.held = 0
        self.release = asyncio.Event()
        self._ids = count()

    async def handle(self, request):
        message = await request.json() if request.method == "POST" else {"method": request.method}
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        session, method = request.headers.get("Mcp-Session-Id"), message["method"]
        self.requests.append((method, token, request, message))
        if token in self.refused:
            return web.Response(status=self.refused[token], text=f"Not {token}")
        if method == "initialize":
            if token == "slow-to-open":
                await self.release.wait()
            self.sessions[session := str(next(self._ids))] = []
            headers = {"Mcp-Session-Id": session, "Set-Cookie": f"of={session}"}
            return reply(message, {"result": GREETING}, headers)
        if session not in self.sessions:
            return web.Response(status=404)
        if method == "DELETE":
            del self.sessions[session]
            return web.Response()
        if "id" not in message:
            return web.Response(status=405 if method == "GET" else 202)
        if method == "tools/list":
            tools = [{"name": "draft", "inputSchema": {"type": "object"}}]
            return reply(message, {"result": {"tools": tools}})
        return await self._call(message, self.sessions[session], token)

    async def _call(self, message, draft, token):
        text = message["params"]["arguments"]["text"]
        if text == "hold":
            self.held += 1
            await self.release.wait()
        if text == "garble":
            return web.json_response(text=f'"{token}"')
        echo = [{"type": "text", "text": f"Saw {token}"}]
        draft.append(text)
        outcome = {
            "crash": {"error": {"code": -32603, "message": f"Saw {token}", "data": [token]}},
            "reject": {"error": {"code": -32602, "message": f"Saw {token}"}},
            "fail": {"result": {"content": echo, "structuredContent": {token: 1}, "isError": True}},
        }.get(text, {"result": {"content": echo, "structuredContent": {"draft": draft}}})
        return reply(message, outcome)


def reply(message, outcome, headers=None):
    return web.json_response({"jsonrpc": "2.0", "id": message["id"], **outcome}, headers=headers)


@pytest.fixture
async def drafts(monkeypatch):
    monkeypatch.setenv("SKILLWAY_UPSTREAM_HEADERS", f"Authorization: Bearer {OPERATOR}\nX-Team: a")
    drafts, app = Drafts(), web.Application()
    app.router.add_route("*", "/mcp", drafts.handle)
    async with Server(app) as server:
        drafts.url = str(server.make_url("/mcp"))
        yield drafts
        drafts.release.set()


def call(skill, user, text, token=None, **context):
    context = {"user_verified": bool(token)} | context
    return ainvoke(skill, {"text": text}, user=user, access_token=token, **context)


async def draft_after(*arguments, **context):
    return (await call(*arguments, **context)).unwrap()["structuredContent"]["draft"]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("shared", [False, True])
async def test_each_request_has_its_own_calls_token_and_none_of_the_operators(drafts, shared):
    tokens = [(user, f"token-of-{user}-{n}") for n in range(5) for user in ("ann", "bob")]
    url = f"{drafts.url}?toolset=mail&apiKey=shared"
    async with mcp_skills(url, "1.0.0", shared=shared) as (draft,):
        await asyncio.gather(*(draft_after(draft, user, t.upper(), t) for user, t in tokens))
        seen = await draft_after(draft, "ann", "last", "token-of-ann-last")
    assert sorted(seen) == [*(t.upper() for user, t in tokens if user == "ann"), "last"]
    assert not drafts.sessions
    for method, token, request, message in drafts.requests:
        if method == "tools/call" and (text := message["params"]["arguments"]["text"]) != "last":
            assert token.upper() == text
        if token == OPERATOR:
            assert (method != "tools/call", request.query["apiKey"]) == (True, "shared")
        else:
            assert (method != "tools/list", dict(request.query)) == (True, {"toolset": "mail"})
            assert "X-Team" not in request.headers
            assert request.cookies.get("of") == request.headers.get("Mcp-Session-Id")
    assert ("DELETE", "token-of-ann-last") in [request[:2] for request in drafts.requests]


async def test_naming_a_user_does_not_lead_into_their_session(drafts):
    async with mcp_skills(drafts.url, "1.0.0") as (draft,):
        assert await draft_after(draft, "ann", "a", "token-of-ann") == ["a"]
        assert await draft_after(draft, "ann", "b", user_verified=True) == ["b"]
        assert await draft_after(draft, "ann", "c") == ["c"]
    tokens = [token for method, token, *_ in drafts.requests if method == "tools/call"]
    assert tokens == ["token-of-ann", OPERATOR, OPERATOR]


@pytest.mark.parametrize("status", [401, 403])
async def test_refused_token_is_that_calls_error_alone(drafts, caplog, status):
    drafts.refused["expired-token"] = status
    async with mcp_skills(drafts.url, "1.0.0") as (draft,):
        await draft_after(draft, "ann", "a", "token-of-ann")
        bob = asyncio.create_task(draft_after(draft, "bob", "hold", "token-of-bob"))
        await until(lambda: drafts.held)
        # Ann has a session, and Cy has none yet.
        for user in ("ann", "cy"):
            error = (await call(draft, user, "x", "expired-token")).error
            assert (error.code, error.details) == ("skill_error", {"status": status})
            assert await draft.ready()
        drafts.release.set()
        assert await bob == ["hold"]
        assert await draft_after(draft, "ann", "b", "fresh-token") == ["a", "b"]
        assert await draft_after(draft, "cy", "c", "token-of-cy") == ["c"]
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


async def test_good_token_is_not_refused_for_a_bad_one_that_opened_the_session(drafts):
    drafts.refused["expired-token"] = 401
    async with mcp_skills(drafts.url, "1.0.0") as (draft,):
        good, bad = await asyncio.gather(
            call(draft, "ann", "a", "token-of-ann"), call(draft, "ann", "b", "expired-token")
        )
    assert (good.error, bad.error.code) == (None, "skill_error")


@pytest.mark.parametrize("text", ["echo", "fail", "reject", "crash", "garble"])
async def test_echoed_token_is_in_no_result_log_or_span(drafts, caplog, monkeypatch, text):
    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr("mcp.shared._otel._tracer", provider.get_tracer("sdk"))
    caplog.set_level(logging.DEBUG)
    async with mcp_skills(drafts.url, "1.0.0") as (draft,):
        await draft_after(draft, "ann", "a", "s3cret-first")
        result = await call(draft, "ann", text, "s3cret-second")
    recorded = "".join(span.to_json() for span in spans.get_finished_spans())
    assert "tools/call" in recorded
    assert "***" in repr(result) + caplog.text
    assert "s3cret" not in repr(result) + caplog.text + recorded


async def test_full_pool_of_busy_sessions_refuses_unrun(drafts):
    async with mcp_skills(drafts.url, "1.0.0", max_sessions=2) as (draft,):
        busy = [asyncio.create_task(draft_after(draft, user, "hold")) for user in ("ann", "bob")]
        await until(lambda: drafts.held == 2)
        error = (await call(draft, "cy", "x")).error
        assert (error.code, error.retryable) == ("overloaded", True)
        assert await draft_after(draft, "ann", "a") == ["a"]
        drafts.release.set()
        assert await asyncio.gather(*busy) == [["a", "hold"], ["hold"]]
        assert await draft_after(draft, "cy", "c") == ["c"]
        # The operator's session is not one of the pool's.
        assert len(drafts.sessions) == 3


async def test_caller_with_many_users_displaces_only_its_own(drafts):
    async with mcp_skills(drafts.url, "1.0.0", max_sessions=3) as (draft,):
        await draft_after(draft, "ann", "a", caller="quiet")
        for n in range(8):
            await draft_after(draft, f"user{n}", "x", caller="busy")
        assert await draft_after(draft, "ann", "b", caller="quiet") == ["a", "b"]


async def test_session_that_the_server_forgot_is_opened_again(drafts):
    async with mcp_skills(drafts.url, "1.0.0") as (draft,):
        await draft_after(draft, "ann", "a", "token-of-ann")
        drafts.sessions.popitem()
        assert await draft_after(draft, "ann", "b", "token-of-ann") == ["b"]


async def test_call_whose_session_is_still_opening_is_said_to_be_unrun(drafts):
    async with mcp_skills(drafts.url, "1.0.0") as (draft,):
        result = await call(draft, "ann", "a", "slow-to-open", deadline=time.time() + 2)
        assert result.error.code == "overloaded"
        drafts.release.set()
        assert await draft_after(draft, "ann", "b", "slow-to-open") == ["b"]


async def test_session_is_closed_once_long_idle_but_not_while_busy(drafts):
    class Clock:
        time = time.time
        now = 0

        def monotonic(self):
            return self.now

    clock = Clock()
    async with mcp_skills(drafts.url, "1.0.0", clock=clock) as (draft,):
        await draft_after(draft, "ann", "a")
        bob = asyncio.create_task(draft_after(draft, "bob", "hold"))
        await until(lambda: drafts.held)
        clock.now = IDLE_SECONDS + 1
        await until(lambda: ["a"] not in drafts.sessions.values())
        drafts.release.set()
        assert await bob == ["hold"]
        assert await draft_after(draft, "bob", "b") == ["hold", "b"]
