"""Sends one row's requests to one gateway, and checks every reply."""

import asyncio
import contextlib
import json
import sys
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass

import aiohttp
import grpc

from benchmarks.contenders import KEY
from benchmarks.wide.closed_loop import WrongReply, check, in_tasks
from benchmarks.wide.deployment import Deployment
from benchmarks.wide.rows import ClientRow, GrpcRequest, HttpRequest, Row, WireRow

_AUTHORIZATION = ("authorization", f"Bearer {KEY}")
_CHANNEL = (("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0))


@dataclass(frozen=True)
class Sender:
    # Keeps that many requests in flight for that many seconds, and returns how many were answered.
    burst: Callable[[int, float], Awaitable[int]]
    # The Python client's process, in a row that has one.
    client_pid: int | None = None


def sender(row: Row, target: Deployment, in_flight: int) -> AbstractAsyncContextManager[Sender]:
    if isinstance(row, ClientRow):
        return _through_client(row, target, in_flight)
    return _on_the_wire(row, target, in_flight)


@asynccontextmanager
async def _on_the_wire(row: WireRow, target: Deployment, in_flight: int) -> AsyncIterator[Sender]:
    """Replies are not decoded, since that would take CPU from the processes being measured."""
    session = aiohttp.ClientSession(
        target.gateway.url,
        connector=aiohttp.TCPConnector(limit=0),
        headers=[_AUTHORIZATION, ("content-type", "application/json")],
        read_bufsize=2**22,
    )
    channel = grpc.aio.insecure_channel(target.gateway.grpc, _CHANNEL)

    async def ask() -> bytes:
        request = row.request()
        if isinstance(request, GrpcRequest):
            return await _by_grpc(channel, request)
        return await _by_http(session, request)

    async def send() -> None:
        check(await ask(), row.expected[:1])

    async with session, channel:
        check(await ask(), row.expected)
        if isinstance(row.request(), HttpRequest):
            # Open the connections now, so that no round pays for them.
            probe = HttpRequest("/healthz")
            await asyncio.gather(*(_by_http(session, probe) for _ in range(in_flight)))
        yield Sender(lambda at_once, seconds: in_tasks(send, at_once, seconds))


async def _by_http(session: aiohttp.ClientSession, request: HttpRequest) -> bytes:
    method = "GET" if request.body is None else "POST"
    try:
        async with session.request(
            method, request.path, data=request.body, headers=request.headers
        ) as reply:
            body = await reply.read()
    except aiohttp.ClientError as error:
        raise WrongReply(repr(error)) from None
    if reply.status != 200:
        raise WrongReply(f"Status {reply.status}: {body[:400]!r}")
    return body


async def _by_grpc(channel: grpc.aio.Channel, request: GrpcRequest) -> bytes:
    method, metadata = f"/skillway.v1.GatewayService/{request.method}", (_AUTHORIZATION,)
    try:
        if not request.streams:
            return await channel.unary_unary(method)(request.body, metadata=metadata)
        parts = channel.unary_stream(method)(request.body, metadata=metadata)
        return b"".join([part async for part in parts])
    except grpc.aio.AioRpcError as error:
        raise WrongReply(f"{error.code().name}: {error.details()}") from None


@asynccontextmanager
async def _through_client(
    row: ClientRow, target: Deployment, in_flight: int
) -> AsyncIterator[Sender]:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "benchmarks.wide.client_process"),
        stdin=PIPE,
        stdout=PIPE,
        env=target.mesh.environment,
    )

    def tell(document: object) -> None:
        process.stdin.write(f"{json.dumps(document)}\n".encode())

    async def burst(at_once: int, seconds: float) -> int:
        tell([at_once, seconds])
        if not (line := await process.stdout.readline()):
            raise WrongReply("The client's process ended with the error above.")
        return int(line)

    try:
        tell(vars(row) | {"address": target.gateway.grpc, "key": KEY, "in_flight": in_flight})
        yield Sender(burst, process.pid)
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
