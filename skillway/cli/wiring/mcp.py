"""Builds mcp."""

from skillway.cli.wiring.core import Assembly
from skillway.gateway.fronts.core import ToolSearch
from skillway.gateway.fronts.http.endpoint import Endpoint


async def wire_mcp(assembly: Assembly, search: ToolSearch) -> list[Endpoint]:
    return []
