"""The gRPC services of a skill process. They only translate."""

import asyncio
from collections.abc import Sequence
from typing import Any

import grpc

from skillway.clock import SYSTEM_CLOCK
from skillway.contracts.contract import Contract
from skillway.protos import runtime_pb2, runtime_pb2_grpc, skill_pb2, skill_pb2_grpc
from skillway.skill_services.call_handler import GATEWAYS_ONLY, CallHandler, Rejected
from skillway.skill_services.kept_outcomes import KeptOutcomes
from skillway.skill_services.served_stream import ServedStream
from skillway.tasks import Tasks
from skillway.transport import wire

RpcContext = grpc.aio.ServicerContext[Any, Any]


class SkillServicer(skill_pb2_grpc.SkillServiceServicer, runtime_pb2_grpc.RuntimeServiceServicer):
    """With `gateway_name`, a client needs that name in its TLS certificate as well as a token."""

    def __init__(
        self,
        contracts: Sequence[Contract],
        handler: CallHandler,
        kept: KeptOutcomes,
        gateway_name: str | None,
    ) -> None:
        self._contracts = contracts
        self._handler = handler
        self._kept = kept
        self._gateway_name = gateway_name
        # The calls that run on when their RPC has ended.
        self._tasks = Tasks()

    async def Describe(
        self, request: skill_pb2.SkillServiceDescribeRequest, context: RpcContext
    ) -> skill_pb2.SkillServiceDescribeResponse:
        if not context.peer().startswith(("ipv4:127.", "ipv6:%5B::1%5D", "ipv6:[::1]")):
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, "Ask a gateway's GetContract.")
        contracts = map(wire.contract_to_proto, self._contracts)
        return skill_pb2.SkillServiceDescribeResponse(contracts=contracts)

    async def Invoke(
        self, request: skill_pb2.SkillServiceInvokeRequest, context: RpcContext
    ) -> skill_pb2.SkillServiceInvokeResponse:
        await self._require_gateway(context)
        metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
        token = metadata.get("authorization", "").removeprefix("Bearer ")
        try:
            may_cancel = await self._handler.verify(request, token)
        except Rejected as rejected:
            await context.abort(rejected.status, str(rejected))
        work = self._handler.answer(request, metadata.get("traceparent"))
        return await (work if may_cancel else asyncio.shield(self._tasks.spawn(work)))

    async def Exchange(self, _: object, context: RpcContext) -> None:
        await self._require_gateway(context)
        await ServedStream(context, self._handler, self._tasks, SYSTEM_CLOCK).run()

    async def Collect(
        self, request: runtime_pb2.CollectRequest, context: RpcContext
    ) -> runtime_pb2.CollectResponse:
        outcome = self._kept.collect(request.id)
        if outcome is None:
            await context.abort(grpc.StatusCode.DATA_LOSS, "That outcome is no longer kept.")
        return runtime_pb2.CollectResponse(outcome=None if request.discard else outcome)

    async def _require_gateway(self, context: RpcContext) -> None:
        name = self._gateway_name
        if name is not None and name.encode() not in (context.peer_identities() or ()):
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, GATEWAYS_ONLY)
