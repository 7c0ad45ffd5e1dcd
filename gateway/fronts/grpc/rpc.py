"""What every gRPC method does first, and how it fails."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NoReturn

import grpc

from skillway.contracts.errors import Failure
from skillway.contracts.result import Result
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Gate, Operation, TurnedAway
from skillway.transport import wire

RpcContext = grpc.aio.ServicerContext[Any, Any]


@asynccontextmanager
async def admitted(
    gate: Gate, operation: Operation, context: RpcContext, skill: str = ""
) -> AsyncIterator[Requester]:
    """Takes the request through the gate, and turns a `Refusal` into a status."""
    metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
    for name in ("x-user-id", "x-session-id"):
        # Plain metadata is ASCII only. Bytes that are not UTF-8 are refused as unprintable.
        if encoded := metadata.get(f"{name}-bin"):
            metadata[name] = encoded.decode(errors="surrogateescape")
    try:
        async with gate.admit(
            operation, metadata.get, skill, context.time_remaining()
        ) as requester:
            yield requester
    except TurnedAway as turned_away:
        await abort(context, turned_away.result, turned_away.failure)


async def abort(context: RpcContext, result: Result, failure: Failure) -> NoReturn:
    status = wire.result_to_status(result, failure)
    details = ((wire.STATUS_DETAILS, status.SerializeToString()),)
    await context.abort(grpc.StatusCode[failure.code.grpc_status], status.message, details)
