"""The routes of /mcp.

Importing the SDK takes most of a second of CPU. A client that waits for it may give up, and in a
thread it slows every call meanwhile. So it is done before the gateway listens, unless it is lazy.
"""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from aiohttp import web

from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint

if TYPE_CHECKING:
    from skillway.gateway.fronts.mcp.transport import Transport


def mcp_endpoints(load: Callable[[], "Transport"], *, lazy: bool) -> list[Endpoint]:
    loading = asyncio.Lock()
    loaded: list[Transport] = [] if lazy else [load()]

    async def handle(request: web.Request, requester: Requester) -> web.StreamResponse:
        if not loaded:
            async with loading:
                if not loaded:
                    loaded.append(await asyncio.to_thread(load))
        return await loaded[0].handle(request, requester)

    return [
        Endpoint("POST", "/mcp", Rule.CALLER, handle, is_call=True),
        Endpoint("GET", "/mcp", Rule.CALLER, handle),
    ]
