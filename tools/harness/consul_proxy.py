"""One loopback address in front of Consul agents, which it takes in turn."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import cycle

import aiohttp
from aiohttp import web

from skillway.tasks import Tasks
from skillway.transport.network import Address
from tools.harness.ports import reserved_port


@dataclass
class Proxy:
    address: Address
    connections: set[asyncio.StreamWriter] = field(default_factory=set)
    most_connections: int = 0
    bytes_answered: int = 0

    def cut(self) -> None:
        """Closes the connections that are open."""
        for connection in self.connections:
            connection.close()


@asynccontextmanager
async def by_connection(agents: Sequence[Address]) -> AsyncIterator[Proxy]:
    """As a Kubernetes Service balances. It counts what passes."""
    proxy, turns = Proxy(Address("127.0.0.1", reserved_port())), cycle(agents)

    async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with contextlib.closing(sink), contextlib.suppress(OSError):
            while data := await source.read(65_536):
                if sink in proxy.connections:
                    proxy.bytes_answered += len(data)
                sink.write(data)
                await sink.drain()

    async def relay(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        agent = next(turns)
        proxy.connections.add(client)
        proxy.most_connections = max(proxy.most_connections, len(proxy.connections))
        try:
            answers, upstream = await asyncio.open_connection(agent.host, agent.port)
            await asyncio.gather(copy(requests, upstream), copy(answers, client))
        finally:
            proxy.connections.remove(client)

    def accept(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        tasks.spawn(relay(requests, client))

    async with Tasks() as tasks:
        with contextlib.closing(
            await asyncio.start_server(accept, proxy.address.host, proxy.address.port)
        ):
            yield proxy


@asynccontextmanager
async def by_request(agents: Sequence[Address], path: str = "") -> AsyncIterator[Address]:
    """As an HTTP proxy balances. It serves Consul's API under `path`."""
    address, turns = Address("127.0.0.1", reserved_port()), cycle(agents)

    async def relay(request: web.BaseRequest) -> web.Response:
        if not request.path.startswith(f"{path}/"):
            return web.Response(status=502)
        url = f"http://{next(turns)}{request.path_qs.removeprefix(path)}"
        async with session.request(request.method, url, data=await request.read()) as reply:
            headers = {k: v for k, v in reply.headers.items() if k.startswith("X-Consul")}
            return web.Response(status=reply.status, headers=headers, body=await reply.read())

    async with aiohttp.ClientSession() as session:
        runner = web.ServerRunner(web.Server(relay), shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, address.host, address.port).start()
            yield address
        finally:
            await runner.cleanup()
