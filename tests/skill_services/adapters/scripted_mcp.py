"""An MCP server on both HTTP transports that sends exactly what a test tells it to."""

import asyncio
import json
from collections import Counter
from contextlib import asynccontextmanager
from itertools import count

from aiohttp import web
from aiohttp.test_utils import TestServer as Server

GREETING = {
    "protocolVersion": "2025-11-25",
    "serverInfo": {"name": "scripted", "version": "1"},
    "capabilities": {"tools": {}},
}


def tool(name, **fields):
    return {"name": name, "inputSchema": {"type": "object"}, **fields}


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


class ScriptedMcp:
    def __init__(self, tools):
        # By cursor. A cursor that is not here is refused.
        self.pages = {None: {"tools": list(tools)}}
        # By method or by token: the status and headers to answer with, and how many times.
        self.refusals = {}
        self.seen = Counter()
        # A call with the argument `hold` waits for this.
        self.release = asyncio.Event()
        self.held = 0
        self.streams = {}
        self._ids = count()
        self._calls = set()

    def refuse(self, what, status, times=10**9, retry_after=None):
        self.refusals[what] = [status, {"Retry-After": retry_after} if retry_after else {}, times]

    async def streamable(self, request):
        message = await request.json()
        if (refusal := self._refusal(request, message["method"])) is not None:
            return refusal
        if "id" not in message:
            return web.Response(status=202)
        return web.json_response(await self._reply(message))

    async def stream(self, request):
        if (refusal := self._refusal(request, "GET")) is not None:
            return refusal
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        queue = self.streams[session := str(next(self._ids))] = asyncio.Queue()
        await response.write(f"event: endpoint\ndata: /messages?session={session}\n\n".encode())
        while True:
            await response.write(f"data: {json.dumps(await queue.get())}\n\n".encode())

    async def message(self, request):
        message = await request.json()
        if (refusal := self._refusal(request, message["method"])) is not None:
            return refusal
        if (queue := self.streams.get(request.query["session"])) is None:
            return web.Response(status=404)
        if "id" in message:
            self._calls.add(task := asyncio.create_task(self._reply(message)))
            task.add_done_callback(lambda _: queue.put_nowait(task.result()))
        return web.Response(status=202)

    def _refusal(self, request, method):
        self.seen[method] += 1
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        refusal = self.refusals.get(token) or self.refusals.get(method)
        if not refusal or not refusal[2]:
            return None
        refusal[2] -= 1
        return web.Response(status=refusal[0], headers=refusal[1])

    async def _reply(self, message):
        params, result = message.get("params") or {}, None
        if message["method"] == "initialize":
            result = GREETING
        elif message["method"] == "tools/list":
            result = self.pages.get(params.get("cursor"))
        elif message["method"] == "tools/call":
            if params["arguments"].get("hold"):
                self.held += 1
                await self.release.wait()
            result = {"content": [], "structuredContent": params["arguments"]}
        outcome = {"result": result} if result else {"error": {"code": -32602, "message": "No."}}
        return {"jsonrpc": "2.0", "id": message["id"], **outcome}


@asynccontextmanager
async def scripted_mcp(*tools, path="/mcp"):
    """Its `url` speaks Streamable HTTP at /mcp, and the older transport at /sse and /events."""
    scripted, app = ScriptedMcp(tools), web.Application()
    app.router.add_post("/mcp", scripted.streamable)
    app.router.add_post("/upgraded/sse", scripted.streamable)
    app.router.add_route("*", "/sse", scripted.stream)
    app.router.add_get("/events", scripted.stream)
    app.router.add_post("/messages", scripted.message)
    async with Server(app) as server:
        scripted.url = str(server.make_url(path))
        try:
            yield scripted
        finally:
            scripted.release.set()
