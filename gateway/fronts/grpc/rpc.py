"""A gRPC call's headers, the call of a skill that it asks for, and how it fails."""

from typing import Any

import grpc

from skillway.contracts.errors import Failure
from skillway.contracts.result import Result
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.calls.call import Call, Requester
from skillway.gateway.fronts.requests import Header, in_session
from skillway.protos.gateway_pb2 import InvokeRequest
from skillway.transport import wire

RpcContext = grpc.aio.ServicerContext[Any, Any]


class Failed(Exception):
    """A call's result that goes out as a status."""

    def __init__(self, result: Result, failure: Failure) -> None:
        self.result = result
        self.failure = failure


def header_of(context: RpcContext) -> Header:
    metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
    for name in ("x-user-id", "x-session-id"):
        # Plain metadata is ASCII only. Bytes that are not UTF-8 are refused as unprintable.
        if encoded := metadata.get(f"{name}-bin"):
            metadata[name] = encoded.decode(errors="surrogateescape")
    return metadata.get


def call_of(request: InvokeRequest, requester: Requester) -> Call:
    # Only a skill may mark a call as a compensation. It is trusted, as it may make the call anyway.
    undoing = request.compensation and requester.identity.parent
    return Call(
        in_session(requester, request.session),
        request.skill,
        request.arguments_json or "{}",
        version=request.version or None,
        idempotency_key=request.idempotency_key or None,
        own_purpose=Purpose.COMPENSATION if undoing else Purpose.CALLER,
    )


def set_status(context: RpcContext, result: Result, failure: Failure) -> None:
    """Avoids `context.abort`, whose exception keeps the request in memory until a collection."""
    status = wire.result_to_status(result, failure)
    context.set_code(grpc.StatusCode[failure.code.grpc_status])
    context.set_details(status.message)
    context.set_trailing_metadata(((wire.STATUS_DETAILS, status.SerializeToString()),))
