"""Clients of a gateway's /mcp: the official one, and plain requests."""

from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

PROTOCOLS = ["2026-07-28", "2025-11-25"]


@asynccontextmanager
async def connect(gateway, protocol="2026-07-28", *, key=None, user=None, query="", **options):
    """`hooks` are httpx2's event hooks. Other options are the client's."""
    key = key or gateway.key
    headers = {"Authorization": key and f"Bearer {key}", "X-User-Id": user}
    headers = {name: value for name, value in headers.items() if value}
    hooks = options.pop("hooks", None)
    async with httpx2.AsyncClient(headers=headers, timeout=90, event_hooks=hooks) as http:
        transport = streamable_http_client(f"{gateway.url}/mcp{query}", http_client=http)
        mode = "legacy" if protocol == "2025-11-25" else "auto"
        async with Client(transport, mode=mode, **options) as client:
            assert client.protocol_version == protocol
            yield client


def rpc(gateway, method, params=None, headers=None, **more):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
    return gateway.request("POST", "/mcp", message, headers, **more)


def call_tool(gateway, name, arguments=None, headers=None, **more):
    params = {"name": name, "arguments": arguments or {}}
    return rpc(gateway, "tools/call", params, headers, **more).json["result"]
