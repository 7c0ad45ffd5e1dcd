"""The gateway's connection to one skill process, and its own watch on that process's health."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from skillway.protos import skill_pb2_grpc
from skillway.transport import network

_Health = health_pb2.HealthCheckResponse
_RETRY_SECONDS = 0.25


class ChannelState(Enum):
    CONNECTING = auto()
    SERVING = auto()
    # The process said that it is shutting down. It never serves again.
    DRAINED = auto()
    DOWN = auto()


@dataclass(frozen=True, slots=True)
class SkillTls:
    files: network.Tls
    # The name that every skill's certificate carries, where they do not carry their addresses.
    name: str | None = None


class Channel:
    def __init__(
        self, address: str, process: str, tls: SkillTls | None, changed: Callable[["Channel"], None]
    ) -> None:
        self.key = address, process
        self.state = ChannelState.CONNECTING
        self.since = time.monotonic()
        self.in_flight = 0
        self._changed = changed
        # gRPC's own retries could send a write twice.
        options: list[tuple[str, object]] = [*network.KEEPALIVE_OPTIONS, ("grpc.enable_retries", 0)]
        if tls and tls.name:
            options.append(("grpc.ssl_target_name_override", tls.name))
        self._channel = network.channel(address, tls.files if tls else None, *options)
        self.invoke = skill_pb2_grpc.SkillServiceStub(self._channel).Invoke
        self.last_error = ""

    @property
    def connected(self) -> bool:
        """gRPC cannot say whether a failed call arrived, so none is sent unless this holds."""
        return self._channel.get_state() is grpc.ChannelConnectivity.READY

    async def run(self, released: asyncio.Event) -> None:
        """Watch until released, then close once the calls in flight have ended."""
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

    def _become(self, state: ChannelState) -> None:
        if state is not self.state:
            self.state, self.since = state, time.monotonic()
            self._changed(self)
