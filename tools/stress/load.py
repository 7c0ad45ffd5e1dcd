"""The ways in which a case reaches the gateway. Each returns the outcomes that it got."""

import asyncio
import contextlib
import socket
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

import aiohttp
import grpc
import msgspec

from tools.harness.gateway import Gateway
from tools.harness.mesh import Mesh

encode = msgspec.json.encode
Outcomes = Counter[str]


class _Error(msgspec.Struct):
    code: str | int
    message: str


class _Reply(msgspec.Struct):
    error: _Error | None = None
    results: list["_Reply"] | None = None


def outcomes_in(body: bytes) -> Outcomes:
    reply = msgspec.json.decode(body, type=_Reply)
    return Counter(str(r.error.code) if r.error else "success" for r in reply.results or [reply])


def batch(calls: Iterable[tuple[str, Any]]) -> bytes:
    functions = ({"name": name, "arguments": encode(given).decode()} for name, given in calls)
    return encode({"tool_calls": [{"id": str(n), "function": f} for n, f in enumerate(functions)]})


async def together(times: int, send: Callable[[int], Awaitable[Outcomes]]) -> Outcomes:
    return sum(await asyncio.gather(*map(send, range(times))), Counter())


@dataclass
class Load:
    mesh: Mesh
    gateway: Gateway
    session: aiohttp.ClientSession

    async def request(self, path: str, body: Any = None, **headers: str) -> bytes:
        method = "GET" if body is None else "POST"
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        async with self.session.request(
            method, self.gateway.url + path, data=body, headers=named
        ) as reply:
            return await reply.read()

    async def send(self, path: str, body: Any = None, **headers: str) -> Outcomes:
        return outcomes_in(await self.request(path, body, **headers))

    async def invoke(self, times: int, skill: str, arguments: Any, **headers: str) -> Outcomes:
        body = encode({"arguments": arguments})
        return await together(
            times, lambda _: self.send(f"/v1/skills/{skill}/invoke", body, **headers)
        )

    async def rpc(self, times: int, method: str, request: Any) -> Outcomes:
        """Sends the request that many times at once, each on a connection of its own."""
        message = request.SerializeToString()
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]

        async def send(_: int) -> Outcomes:
            async with grpc.aio.insecure_channel(self.gateway.grpc, options) as channel:
                try:
                    await channel.unary_unary(f"/skillway.v1.GatewayService/{method}")(message)
                except grpc.aio.AioRpcError as error:
                    return Counter([error.code().name])
            return Counter(["success"])

        return await together(times, send)

    async def stall(self, times: int, sent: bytes, address: str | None = None) -> Outcomes:
        """Opens that many connections, sends the bytes on each, and then reads nothing for 8 s."""
        host, _, port = (address or self.gateway.http).rpartition(":")
        loop = asyncio.get_running_loop()

        async def one(_: int) -> Outcomes:
            with socket.socket() as raw, contextlib.suppress(ConnectionError):
                raw.setblocking(False)
                raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
                await loop.sock_connect(raw, (host, int(port)))
                await loop.sock_sendall(raw, sent)
                await asyncio.sleep(8)
            return Counter(["stalled"])

        return await together(times, one)

    def raw_request(self, path: str, body: bytes | None, length: int | None = None) -> bytes:
        head = (
            f"{'GET' if body is None else 'POST'} {path} HTTP/1.1\r\nHost: {self.gateway.http}\r\n"
        )
        return f"{head}Content-Length: {length or len(body or b'')}\r\n\r\n".encode() + (
            body or b""
        )
