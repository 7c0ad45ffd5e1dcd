"""The trivial skill as the peers need it, by REST and by MCP, at the least cost to them."""

import sys

import uvloop
from aiohttp import web

NUMBER = {"type": "integer"}
TOOL = {
    "name": "plus",
    "inputSchema": {"type": "object", "properties": {"a": NUMBER, "b": NUMBER}},
    "outputSchema": {"type": "object", "properties": {"total": NUMBER}},
}


async def rest(request: web.Request) -> web.Response:
    arguments = await request.json()
    return web.json_response({"total": arguments["a"] + arguments["b"]})


async def mcp(request: web.Request) -> web.Response:
    message = await request.json()
    method, params = message["method"], message.get("params", {})
    if "id" not in message:
        return web.Response(status=202)
    if method == "initialize":
        about = {"serverInfo": {"name": "upstream", "version": "1"}, "capabilities": {"tools": {}}}
        result = about | {"protocolVersion": params["protocolVersion"]}
    elif method == "tools/call":
        total = params["arguments"]["a"] + params["arguments"]["b"]
        result = {"content": [], "structuredContent": {"total": total}}
    else:
        result = {"tools": [TOOL]} if method == "tools/list" else {}
    return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})


app = web.Application()
app.add_routes([web.post("/plus", rest), web.post("/mcp", mcp)])
web.run_app(
    app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, loop=uvloop.new_event_loop()
)
