"""A channel over gRPC, with keepalive, a health watch and health checks.

Keepalive detects a frozen process, and the watch detects a process that drains or dies. Neither
detects a blocked event loop, since gRPC's own threads answer pings. Health checks cover that case,
because the event loop must answer them.
"""

import asyncio
import itertools
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from skillway.clock import SYSTEM_CLOCK
from skillway.gateway.upstream.call_stream import StreamRpc
from skillway.gateway.upstream.channel import Channel, ChannelState, ProcessKey
from skillway.protos import runtime_pb2_grpc, skill_pb2_grpc
from skillway.protos.runtime_pb2 import CollectRequest, CollectResponse
from skillway.protos.skill_pb2 import (
    KeptOutcome,
    SkillServiceInvokeRequest,
    SkillServiceInvokeResponse,
)
from skillway.tasks import Tasks
from skillway.transport import network

_Health = health_pb2.HealthCheckResponse
_RETRY_SECONDS = 0.25
_CHECK_SECONDS = 1
# A check may take 2.5 s. That is counted in short waits, each of which needs a turn of this event
# loop, so that the gateway's own lag is not held against the process.
_WAITS, _WAIT_SECONDS = 25, 0.1
_COLLECT_SECONDS = 30
_NOT_SERVING = {
    _Health.UNKNOWN: "it was stuck, and is stopping",
    _Health.SERVICE_UNKNOWN: "another process has its port",
}


@dataclass(frozen=True, slots=True)
class SkillTls:
    """How a gateway connects to skills over TLS."""

    files: network.Tls
    # The name that every skill's certificate carries, where they do not carry their addresses.
    name: str | None = None


class GrpcChannel(Channel):
    def __init__(
        self, tls: SkillTls | None, key: ProcessKey, changed: Callable[[Channel], None]
    ) -> None:
        super().__init__(key, changed, SYSTEM_CLOCK)
        # gRPC's own retries could send a write twice.
        options: list[tuple[str, object]] = [*network.KEEPALIVE_OPTIONS, ("grpc.enable_retries", 0)]
        if tls and tls.name:
            options.append(("grpc.ssl_target_name_override", tls.name))
        self._channel = network.channel(key[0], tls.files if tls else None, *options)
        self._invoke = skill_pb2_grpc.SkillServiceStub(self._channel).Invoke
        self._health = health_pb2_grpc.HealthStub(self._channel)
        # Asking by the process's own name detects another process that has taken over the port.
        self._health_request = health_pb2.HealthCheckRequest(service=key[1])
        self._runtime = runtime_pb2_grpc.RuntimeServiceStub(self._channel)

    @property
    def connected(self) -> bool:
        return self._channel.get_state() is grpc.ChannelConnectivity.READY

    async def collect(self, kept: KeptOutcome, *, discard: bool) -> SkillServiceInvokeResponse:
        request = CollectRequest(id=kept.id, discard=discard)
        reply: CollectResponse = await self._runtime.Collect(request, timeout=_COLLECT_SECONDS)
        return reply.outcome

    async def run(self, released: asyncio.Event) -> None:
        watching = asyncio.create_task(self._watch())
        try:
            await released.wait()
            watching.cancel()
            while self.in_flight:  # noqa: ASYNC110 (an event would cost every call)
                await asyncio.sleep(0.05)
        finally:
            watching.cancel()
            await asyncio.wait([watching])
            await self._streams.close()
            await self._channel.close()

    def _invoke_alone(
        self, request: SkillServiceInvokeRequest, timeout: float, token: str, traceparent: str
    ) -> Awaitable[SkillServiceInvokeResponse]:
        metadata = ("authorization", f"Bearer {token}"), ("traceparent", traceparent)
        call: Awaitable[SkillServiceInvokeResponse]
        call = self._invoke(request, timeout=timeout, metadata=metadata)
        return call

    def _open_stream(self) -> StreamRpc:
        rpc: StreamRpc = self._runtime.Exchange()
        return rpc

    async def _watch(self) -> None:
        while True:
            stream = self._health.Watch(self._health_request)
            try:
                async with Tasks() as checks:
                    async for reply in stream:
                        await checks.close()
                        if reply.status == _Health.NOT_SERVING:
                            self._become(ChannelState.DRAINED)
                            return
                        if reply.status != _Health.SERVING:
                            self.last_error = _NOT_SERVING.get(reply.status, "")
                            break
                        self._become(ChannelState.SERVING)
                        checks.spawn(self._keep_checking())
            except grpc.aio.AioRpcError as error:
                self.last_error = error.details() or ""
            finally:
                stream.cancel()
            self._become(ChannelState.DOWN)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _keep_checking(self) -> None:
        # Channels that were opened together must not all ask at the same moment.
        await asyncio.sleep(random.random() * _CHECK_SECONDS)
        for tick in itertools.count():
            period = max(1, round(self.idle_check_seconds / _CHECK_SECONDS))
            due = tick % period == hash(self.key) % period
            if due or self.in_flight or self.suspect:
                self.suspect = False
                await self._check()
            await asyncio.sleep(_CHECK_SECONDS)

    async def _check(self) -> None:
        """The check has no deadline, so a stuck process gets calls again as soon as it answers."""
        answer = asyncio.ensure_future(self._health.Check(self._health_request))
        try:
            for _ in range(_WAITS):
                await asyncio.wait([answer], timeout=_WAIT_SECONDS)
                if answer.done():
                    break
            else:
                self._become(ChannelState.STUCK)
                await asyncio.wait([answer])
        finally:
            answer.cancel()
        # gRPC itself gives up a request that has waited too long for the process's event loop.
        if answer.cancelled() or answer.exception():
            self.suspect = True
        elif answer.result().status == _Health.SERVING:
            self._become(ChannelState.SERVING)
