"""What every gRPC method does first, and how it fails."""

from typing import Any, NoReturn

import grpc

from skillway.contracts.errors import Failure, Refusal
from skillway.contracts.result import Result
from skillway.gateway.access import rules
from skillway.gateway.access.identity import Identity
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts import requests
from skillway.gateway.fronts.core import Core
from skillway.transport import wire

RpcContext = grpc.aio.ServicerContext[Any, Any]


class Rpc:
    """`async with Rpc(...) as requester`: authenticates, and turns a `Refusal` into a status."""

    __slots__ = ("_context", "_core", "_header", "_identity", "_method", "_skill")

    def __init__(self, core: Core, context: RpcContext, method: str, skill: str = "") -> None:
        self._core = core
        self._context = context
        self._method = method
        self._skill = skill
        metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
        for name in ("x-user-id", "x-session-id"):
            # Plain metadata is ASCII only. Bytes that are not UTF-8 are refused as unprintable.
            if encoded := metadata.get(f"{name}-bin"):
                metadata[name] = encoded.decode(errors="surrogateescape")
        self._header = metadata.get
        self._identity: Identity | None = None

    async def __aenter__(self) -> Requester:
        core = self._core
        try:
            identity = self._identity = await requests.authenticate(core, self._header)
            if identity.parent is None:
                core.lifecycle.require_open()
            elif self._method != "Invoke":
                raise rules.forbidden("A skill's token is good for Invoke alone.")
            core.lifecycle.require_snapshot()
            return requests.requester_of(identity, self._header, self._context.time_remaining())
        except Refusal as refusal:
            await self._refuse(refusal.failure)

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, Refusal):
            await self._refuse(error.failure)

    async def _refuse(self, failure: Failure) -> NoReturn:
        result = requests.turned_away(
            self._core, self._identity, self._header, self._method, self._skill, failure
        )
        await abort(self._context, result, failure)


async def abort(context: RpcContext, result: Result, failure: Failure) -> NoReturn:
    status = wire.result_to_status(result, failure)
    details = ((wire.STATUS_DETAILS, status.SerializeToString()),)
    await context.abort(grpc.StatusCode[failure.code.grpc_status], status.message, details)
