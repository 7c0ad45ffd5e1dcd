"""Builds the MCP front."""

from skillway.gateway.app.core import Assembly
from skillway.gateway.fronts.core import ToolSearch
from skillway.gateway.fronts.http.endpoint import Endpoint
from skillway.gateway.fronts.mcp.endpoints import mcp_endpoints


async def wire_mcp(assembly: Assembly, search: ToolSearch) -> list[Endpoint]:
    return mcp_endpoints(assembly.core, search)
