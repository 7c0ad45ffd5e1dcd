"""Carries a skill's `context.invoke` back to the gateway that called it."""

import time

import grpc

from skillway.authoring.workflow import NestedCall
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.limits import LATE_STEP_SECONDS, LONGEST_TIMEOUT_SECONDS
from skillway.contracts.result import Result
from skillway.protos.gateway_pb2 import InvokeRequest
from skillway.protos.gateway_pb2_grpc import GatewayServiceStub
from skillway.protos.skill_pb2 import CallContext
from skillway.transport import network, wire

_MOST_IDLE_CHANNELS = 32


class NestedCalls:
    def __init__(self, tls: network.Tls | None) -> None:
        self._tls = tls or network.Tls()
        self._channels: dict[str, tuple[grpc.aio.Channel, GatewayServiceStub]] = {}
        self._in_flight = 0

    async def send(
        self, parent: CallContext, traceparent: str, call: NestedCall, deadline: float
    ) -> Result:
        timeout = deadline - time.time()
        if timeout <= 0:
            late = Failure(Code.TIMEOUT, Stage.EXECUTE, "No time was left, so it was not run.")
            return Result(call.skill, parent.trace_id, error=late)
        if not self._in_flight and len(self._channels) > _MOST_IDLE_CHANNELS:
            await self.close()
        request = InvokeRequest(
            skill=call.skill, arguments_json=call.arguments_json, compensation=call.compensation
        )
        metadata = (
            ("authorization", f"Bearer {parent.gateway_token}"),
            ("traceparent", traceparent),
            ("x-timeout", str(min(timeout, LONGEST_TIMEOUT_SECONDS))),
        )
        # A write that has begun runs past the deadline, and the workflow must learn how it ended.
        timeout += LATE_STEP_SECONDS
        self._in_flight += 1
        try:
            invoke = self._stub(parent.gateway_address).Invoke
            return wire.result_from_proto(await invoke(request, timeout=timeout, metadata=metadata))
        except grpc.aio.AioRpcError as error:
            return wire.result_from_error(error, call.skill)
        finally:
            self._in_flight -= 1

    async def close(self) -> None:
        channels, self._channels = self._channels, {}
        for channel, _ in channels.values():
            await channel.close()

    def _stub(self, address: str) -> GatewayServiceStub:
        if address not in self._channels:
            tls = self._tls if address.startswith(network.TLS_SCHEME) else None
            channel = network.channel(address.removeprefix(network.TLS_SCHEME), tls)
            self._channels[address] = channel, GatewayServiceStub(channel)
        return self._channels[address][1]
