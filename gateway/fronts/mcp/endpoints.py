"""The endpoints of /mcp.

Importing the MCP SDK takes most of a second of CPU. On a first request, the client might give up
waiting, and the import would slow every other call. So unless `lazy` is set, the SDK is imported
before the gateway listens.
"""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import msgspec
from aiohttp import web
from msgspec import Meta

from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, raw_endpoint
from skillway.gateway.fronts.http.openapi import foreign
from skillway.gateway.fronts.http.openapi.spec import (
    Reply,
    Tag,
)

if TYPE_CHECKING:
    from skillway.gateway.fronts.mcp.transport import Transport

_STREAM = ["text/event-stream"]
_SENT = {
    200: Reply("The answer, at once or at the end of a stream.", foreign.JsonRpc, _STREAM),
    202: Reply("A notification or an answer was taken."),
}
_FOLLOWED = {200: Reply("The stream lasts until the gateway drains.", other_media=_STREAM)}


class McpQuery(msgspec.Struct):
    search: Annotated[
        bool, Meta(description="Offer a tool that searches and one that calls, not every skill.")
    ] = False


def mcp_endpoints(load: Callable[[], "Transport"], *, lazy: bool) -> list[Endpoint]:
    loading = asyncio.Lock()
    loaded: list[Transport] = [] if lazy else [load()]

    async def handle(request: web.Request, requester: Requester) -> web.StreamResponse:
        if not loaded:
            async with loading:
                if not loaded:
                    loaded.append(await asyncio.to_thread(load))
        return await loaded[0].handle(request, requester)

    send = raw_endpoint(
        "POST /mcp",
        Rule.CALLER,
        "sendMcpMessage",
        Tag.CHAT,
        _SENT,
        summary="MCP's Streamable HTTP",
        query=McpQuery,
        body=foreign.JsonRpc,
        example={"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
        refusals=[404],
        error=foreign.JsonRpc,
        is_call=True,
    )
    follow = raw_endpoint(
        "GET /mcp",
        Rule.CALLER,
        "followMcpChanges",
        Tag.CHAT,
        _FOLLOWED,
        summary="The stream on which a client of MCP 2025 hears of changes",
        query=McpQuery,
        refusals=[405, 429],
        error=foreign.JsonRpc,
    )
    return [send(handle), follow(handle)]
