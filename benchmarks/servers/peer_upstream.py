"""The trivial skill as the peers need it, by REST and by MCP, at the least cost to them.

It speaks MCP 2026-07-28, which costs FastMCP less as a client than the older protocol does.
"""

import sys

import uvloop
from aiohttp import web

NUMBER = {"type": "integer"}
TOOL = {
    "name": "plus",
    "inputSchema": {"type": "object", "properties": {"a": NUMBER, "b": NUMBER}},
    "outputSchema": {"type": "object", "properties": {"total": NUMBER}},
}
CACHING = {"cacheScope": "public", "ttlMs": 3_600_000}


async def rest(request: web.Request) -> web.Response:
    arguments = await request.json()
    return web.json_response({"total": arguments["a"] + arguments["b"]})


async def mcp(request: web.Request) -> web.Response:
    message = await request.json()
    method, params = message["method"], message.get("params", {})
    if "id" not in message:
        return web.Response(status=202)
    if method == "server/discover":
        result = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}} | CACHING
    elif method == "tools/call":
        total = params["arguments"]["a"] + params["arguments"]["b"]
        result = {"content": [], "structuredContent": {"total": total}}
    else:
        result = {"tools": [TOOL]} | CACHING if method == "tools/list" else {}
    result["resultType"] = "complete"
    return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})


app = web.Application()
app.add_routes([web.post("/plus", rest), web.post("/mcp", mcp)])
web.run_app(
    app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, loop=uvloop.new_event_loop()
)
