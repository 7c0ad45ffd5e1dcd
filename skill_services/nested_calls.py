"""Carries a skill's `context.invoke` back to the gateway that called it."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import grpc

from skillway.authoring.durable import Interrupted, Recorder
from skillway.authoring.workflow import NestedCall
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.limits import LATE_STEP_SECONDS, LONGEST_TIMEOUT_SECONDS
from skillway.contracts.replay import StepAnswer
from skillway.contracts.result import CallError, Result
from skillway.protos.gateway_pb2 import InvokeRequest
from skillway.protos.gateway_pb2_grpc import GatewayServiceStub
from skillway.protos.runtime_pb2 import RegisterRequest, StepRequest
from skillway.protos.runtime_pb2_grpc import WorkflowServiceStub
from skillway.protos.skill_pb2 import CallContext
from skillway.transport import network, wire

_MOST_IDLE_CHANNELS = 32


class _Gateway:
    def __init__(self, channel: grpc.aio.Channel) -> None:
        self.channel = channel
        workflows = WorkflowServiceStub(channel)
        self.methods = {
            "Invoke": GatewayServiceStub(channel).Invoke,
            "Step": workflows.Step,
            "Register": workflows.Register,
        }


@dataclass(frozen=True, slots=True)
class _Recorder:
    """The `Recorder` of a served skill, which speaks to the gateway's `WorkflowService`."""

    # Takes a method's name and its request.
    _ask: Callable[[str, Any], Awaitable[Any]]

    async def step(self, call: NestedCall) -> StepAnswer:
        try:
            reply = await self._ask("Step", _step_request(call))
        except grpc.aio.AioRpcError as error:
            refusal = wire.result_from_error(error, call.skill).error
            # An oversize call is refused in every run, so the refusal needs no record.
            if refusal and refusal.code is Code.TOO_LARGE:
                raise CallError(call.skill, refusal) from None
            raise Interrupted from None
        if not reply.HasField("result"):
            raise Interrupted
        return StepAnswer(wire.result_from_proto(reply.result), reply.changed)

    async def register(self, compensations: Sequence[NestedCall]) -> None:
        await self._register(RegisterRequest(compensations=map(_step_request, compensations)))

    async def acknowledge(self) -> None:
        await self._register(RegisterRequest())

    async def fail(self) -> None:
        await self._register(RegisterRequest(failed=True))

    async def _register(self, request: RegisterRequest) -> None:
        try:
            await self._ask("Register", request)
        except grpc.aio.AioRpcError:
            raise Interrupted from None


class NestedCalls:
    """Sends the nested calls of a process's skills, over one channel to each gateway."""

    def __init__(self, tls: network.Tls | None) -> None:
        self._tls = tls or network.Tls()
        self._gateways: dict[str, _Gateway] = {}
        self._in_flight = 0

    async def send(
        self, parent: CallContext, traceparent: str, call: NestedCall, deadline: float
    ) -> Result:
        timeout = deadline - time.time()
        if timeout <= 0:
            late = Failure(Code.TIMEOUT, Stage.EXECUTE, "No time was left, so it was not run.")
            return Result(call.skill, parent.trace_id, error=late)
        request = InvokeRequest(
            skill=call.skill, arguments_json=call.arguments_json, compensation=call.compensation
        )
        try:
            reply = await self._ask(parent, traceparent, "Invoke", request, timeout)
        except grpc.aio.AioRpcError as error:
            return wire.result_from_error(error, call.skill)
        return wire.result_from_proto(reply)

    def recorder(self, parent: CallContext, traceparent: str) -> Recorder:
        return _Recorder(partial(self._ask, parent, traceparent))

    async def close(self) -> None:
        gateways, self._gateways = self._gateways, {}
        for gateway in gateways.values():
            await gateway.channel.close()

    async def _ask(
        self,
        parent: CallContext,
        traceparent: str,
        method: str,
        request: Any,
        timeout: float | None = None,
    ) -> Any:
        if not self._in_flight and len(self._gateways) > _MOST_IDLE_CHANNELS:
            await self.close()
        metadata = [
            ("authorization", f"Bearer {parent.gateway_token}"),
            ("traceparent", traceparent),
        ]
        if timeout:
            metadata.append(("x-timeout", str(min(timeout, LONGEST_TIMEOUT_SECONDS))))
            # A write that has begun runs past the deadline, and the workflow must learn its end.
            timeout += LATE_STEP_SECONDS
        self._in_flight += 1
        try:
            ask = self._gateway(parent.gateway_address).methods[method]
            return await ask(request, timeout=timeout, metadata=metadata)
        finally:
            self._in_flight -= 1

    def _gateway(self, address: str) -> _Gateway:
        if address not in self._gateways:
            tls = self._tls if address.startswith(network.TLS_SCHEME) else None
            channel = network.channel(address.removeprefix(network.TLS_SCHEME), tls)
            self._gateways[address] = _Gateway(channel)
        return self._gateways[address]


def _step_request(call: NestedCall) -> StepRequest:
    return StepRequest(skill=call.skill, arguments_json=call.arguments_json)
