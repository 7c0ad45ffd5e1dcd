"""A channel over gRPC, with keepalive and a health watch."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from skillway.clock import SYSTEM_CLOCK
from skillway.gateway.upstream.channel import Channel, ChannelState, Metadata, ProcessKey
from skillway.protos import runtime_pb2_grpc, skill_pb2_grpc
from skillway.protos.runtime_pb2 import CollectRequest, CollectResponse
from skillway.protos.skill_pb2 import (
    KeptOutcome,
    SkillServiceInvokeRequest,
    SkillServiceInvokeResponse,
)
from skillway.transport import network

_Health = health_pb2.HealthCheckResponse
_RETRY_SECONDS = 0.25
_COLLECT_SECONDS = 30


@dataclass(frozen=True, slots=True)
class SkillTls:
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
        self._collect = runtime_pb2_grpc.RuntimeServiceStub(self._channel).Collect

    @property
    def connected(self) -> bool:
        return self._channel.get_state() is grpc.ChannelConnectivity.READY

    def invoke(
        self, request: SkillServiceInvokeRequest, timeout: float, metadata: Metadata
    ) -> Awaitable[SkillServiceInvokeResponse]:
        call: Awaitable[SkillServiceInvokeResponse]
        call = self._invoke(request, timeout=timeout, metadata=metadata)
        return call

    async def collect(self, kept: KeptOutcome, *, discard: bool) -> SkillServiceInvokeResponse:
        request = CollectRequest(id=kept.id, discard=discard)
        reply: CollectResponse = await self._collect(request, timeout=_COLLECT_SECONDS)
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
            await self._channel.close()

    async def _watch(self) -> None:
        # Asking by the process's own name unmasks another process that has taken over the port.
        request = health_pb2.HealthCheckRequest(service=self.key[1])
        while True:
            stream = health_pb2_grpc.HealthStub(self._channel).Watch(request)
            try:
                async for reply in stream:
                    if reply.status == _Health.NOT_SERVING:
                        self._become(ChannelState.DRAINED)
                        return
                    if reply.status != _Health.SERVING:
                        self.last_error = "another process has its port"
                        break
                    self._become(ChannelState.SERVING)
            except grpc.aio.AioRpcError as error:
                self.last_error = error.details() or ""
            finally:
                stream.cancel()
            self._become(ChannelState.DOWN)
            await asyncio.sleep(_RETRY_SECONDS)
