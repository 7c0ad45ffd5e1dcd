"""An MCP server on the official SDK, whose tools are listed in a file that tests can change.

python wrapped_server.py TOOLS.json [--port PORT [--sse]] [--faulty] [--early]
"""

import argparse
import json
import os
import signal
from datetime import UTC, datetime
from pathlib import Path

import anyio
import mcp_types as types
import uvicorn
from mcp.server import Server
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.exceptions import MCPError
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount, Route

PAGE = 50

parser = argparse.ArgumentParser()
parser.add_argument("tools", type=Path)
parser.add_argument("--port", type=int)
parser.add_argument("--sse", action="store_true", help="Speak the older transport, at /events.")
parser.add_argument("--faulty", action="store_true")
parser.add_argument("--early", action="store_true", help="Die of server/discover.")
options = parser.parse_args()
bus = InMemorySubscriptionBus()
draft = []


async def list_tools(context, params):
    start = int(params.cursor or 0)
    tools = json.loads(options.tools.read_text().replace("$NOW", datetime.now(UTC).isoformat()))
    more = {"nextCursor": str(start + PAGE)} if tools[start + PAGE :] else {}
    return types.ListToolsResult.model_validate({"tools": tools[start : start + PAGE], **more})


async def call_tool(context, params):
    arguments = params.arguments or {}
    if options.faulty:
        raise MCPError(types.INTERNAL_ERROR, "This release is broken")
    if params.name == "exit":
        os._exit(1)
    if params.name == "freeze":
        os.kill(os.getpid(), signal.SIGSTOP)
    if params.name == "reply":
        return types.CallToolResult.model_validate(arguments)
    if params.name == "report":
        await context.session.report_progress(1, 4, "reading")
        while not await anyio.Path(arguments["until"]).exists():
            await anyio.sleep(0.01)
    if params.name == "announce":
        await bus.publish(ToolsListChanged())
    seen = {"tool": params.name, "arguments": arguments, "pid": os.getpid()}
    if params.name == "draft":
        draft.append(arguments["text"])
        seen["draft"] = draft
    if params.name == "surroundings":
        seen["environment"] = sorted(os.environ)
        seen["headers"] = dict(context.request.headers) if context.request else {}
        # In reverse, since an adapter masks a user's token in what comes back.
        seen["authorization_reversed"] = seen["headers"].get("authorization", "")[::-1]
    return types.CallToolResult(content=[], structured_content=seen)


server = Server(
    "wrapped",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_subscriptions_listen=ListenHandler(bus),
)
if options.early:
    server.add_request_handler("server/discover", types.RequestParams, lambda *_: os._exit(1))


async def serve_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def sse_app():
    transport = SseServerTransport("/messages/")

    async def stream(request):
        async with transport.connect_sse(request.scope, request.receive, request._send) as streams:
            await server.run(*streams, server.create_initialization_options())
        return Response()

    messages = Mount("/messages/", app=transport.handle_post_message)
    return Starlette(routes=[Route("/events", stream), messages])


if options.port:
    app = sse_app() if options.sse else server.streamable_http_app()
    uvicorn.run(app, port=options.port, log_level="error")
else:
    anyio.run(serve_stdio)
