"""Builds the shortlist and the agent loop."""

from dataclasses import dataclass

from skillway.cli.wiring.core import Assembly
from skillway.gateway.fronts.core import ToolSearch
from skillway.gateway.fronts.grpc.service import ChatRpc
from skillway.gateway.fronts.http.endpoint import Endpoint


@dataclass(frozen=True, slots=True)
class ChatParts:
    search: ToolSearch
    rpc: ChatRpc
    endpoints: list[Endpoint]


async def wire_chat(assembly: Assembly) -> ChatParts:
    return ChatParts(None, None, [])  # type: ignore[arg-type]
