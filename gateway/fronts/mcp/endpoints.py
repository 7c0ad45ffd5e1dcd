"""The routes of /mcp. The SDK takes seconds to import, so that waits for the first request."""

import asyncio
from typing import TYPE_CHECKING

from aiohttp import web

from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.core import Core, ToolSearch
from skillway.gateway.fronts.http.endpoint import Endpoint, Rule
from skillway.gateway.fronts.mcp.notices import Changes

if TYPE_CHECKING:
    from skillway.gateway.fronts.mcp.transport import Transport


def mcp_endpoints(core: Core, search: ToolSearch) -> list[Endpoint]:
    changes, loading = Changes(core), asyncio.Lock()
    loaded: list[Transport] = []

    def load() -> "Transport":
        from skillway.gateway.fronts.mcp.handlers import Handlers
        from skillway.gateway.fronts.mcp.transport import Transport

        return Transport(core, Handlers(core, search, changes).server(), changes)

    async def handle(request: web.Request, requester: Requester) -> web.StreamResponse:
        if not loaded:
            async with loading:
                if not loaded:
                    loaded.append(await asyncio.to_thread(load))
        return await loaded[0].handle(request, requester)

    return [Endpoint(method, "/mcp", Rule.CALLER, handle) for method in ("POST", "GET")]
