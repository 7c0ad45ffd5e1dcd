"""Builds rollouts."""

from skillway.cli.wiring.core import Assembly
from skillway.gateway.fronts.http.endpoint import Endpoint


async def wire_rollouts(assembly: Assembly) -> list[Endpoint]:
    return []
