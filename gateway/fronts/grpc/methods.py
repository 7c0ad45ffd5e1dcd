"""What every gRPC method does first: it reads its request, and takes that through the gate."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import grpc
from google.protobuf.message import DecodeError, Message

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.limits import MIB, STALL_SECONDS
from skillway.gateway.access.identity import NOBODY
from skillway.gateway.calls.call import Requester
from skillway.gateway.capacity.allowance import COPIES, FREE_BYTES, Allowance, no_room
from skillway.gateway.fronts.gate import Gate, Operation, TurnedAway
from skillway.gateway.fronts.grpc.disconnecting import disconnect
from skillway.gateway.fronts.grpc.receiving import Receiver
from skillway.gateway.fronts.grpc.rpc import Failed, RpcContext, header_of, set_status


@dataclass(frozen=True, slots=True)
class Method:
    """One gRPC method: its operation at the gate, its request type and its handler."""

    operation: Operation
    request_type: type[Message]
    # Takes the request and its `Requester`. Returns a message or its bytes, or raises `Refusal` or
    # `Failed`.
    serve: Callable[[Any, Requester], Any]
    streams: bool = False


@dataclass(frozen=True, slots=True)
class Methods:
    """Registers each method as client-streaming, which on the wire is the same as a unary request.
    Otherwise gRPC would read the whole message before the gateway could refuse it."""

    _gate: Gate
    _receiver: Receiver

    def handler(self, method: Method) -> "grpc.RpcMethodHandler[Any, Any]":
        if method.streams:
            return grpc.stream_stream_rpc_method_handler(partial(self._serve, method))
        return grpc.stream_unary_rpc_method_handler(partial(self._serve, method))

    async def _serve(self, method: Method, _: object, context: RpcContext) -> bytes:
        gate, operation, header = self._gate, method.operation, header_of(context)
        try:
            try:
                request, size = await self._read(method, context)
            except Refusal as refusal:
                raise gate.turn_away(operation, NOBODY, header, "", refusal.failure) from None
            skill = getattr(request, "skill", "")
            async with gate.admit(operation, header, skill, context.time_remaining()) as requester:
                # The request is already in memory, so it must not wait for room.
                if not requester.allowance.try_take(COPIES * size):
                    raise no_room()
                await requester.allowance.turn(size)
                if method.streams:
                    async with contextlib.aclosing(method.serve(request, requester)) as events:
                        async for event in events:
                            await context.write(event.SerializeToString())
                    return b""
                answer = await method.serve(request, requester)
                reply: bytes = answer if isinstance(answer, bytes) else answer.SerializeToString()
                if len(reply) > FREE_BYTES:
                    _hold_until_sent(requester.allowance, len(reply), context)
                return reply
        except (TurnedAway, Failed) as failed:
            set_status(context, failed.result, failed.failure)
            return b""

    async def _read(self, method: Method, context: RpcContext) -> tuple[Message, int]:
        data = await self._receiver.receive(context)
        try:
            return method.request_type.FromString(data), len(data)
        except DecodeError:
            message = f"The request is not a valid {method.request_type.__name__} message."
            raise Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, message) from None


def _hold_until_sent(allowance: Allowance, size: int, context: RpcContext) -> None:
    """gRPC sends the reply, from a copy of its own, after the method has returned."""
    allowance.give_back(allowance.held)
    allowance.retain().count(2 * size)
    seconds = STALL_SECONDS + size / MIB
    stalled = asyncio.get_running_loop().call_later(seconds, disconnect, context.peer())
    context.add_done_callback(cast(Any, allowance.release))
    context.add_done_callback(cast(Any, lambda _: stalled.cancel()))
