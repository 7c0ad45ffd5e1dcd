"""Runs skills that another local process serves, in any language, with this one as its sidecar."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from skillway.authoring.token_mask import TokenMask
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Failure, SkillwayError, Stage
from skillway.contracts.job import ProgressSink
from skillway.protos import skill_pb2, skill_pb2_grpc
from skillway.skill_services.runner import ReadyCheck, Runner, Stuck
from skillway.transport import network, wire
from skillway.transport.tracing import Span

log = logging.getLogger(__name__)

_START_SECONDS = 15
_CHECK_SECONDS = 2
_SILENT = Stuck(
    f"the process behind this sidecar has left a health check unanswered for {_CHECK_SECONDS} s. "
    "Look there for a handler that blocks, and restart it.",
    in_this_process=False,
)
# The error codes that are passed on. Some others would tell the gateway that the call never
# started, which cannot be checked.
_ANSWERS = (Code.SKILL_ERROR, Code.INVALID_ARGUMENTS, Code.TIMEOUT)


class _Upstream:
    def __init__(self, channel: grpc.aio.Channel) -> None:
        self._channel = channel
        self._health = health_pb2_grpc.HealthStub(channel)
        self.stub = skill_pb2_grpc.SkillServiceStub(channel)
        self.contracts: list[Contract] = []
        self.stuck: Stuck | None = None
        self._described: skill_pb2.SkillServiceDescribeResponse | None = None
        self._unchanged = False

    @property
    def usable(self) -> bool:
        # Only `ready` reconnects, so a new process on the same port gets no call until verified.
        return self._unchanged and self._channel.get_state() is grpc.ChannelConnectivity.READY

    async def describe(self) -> None:
        request = skill_pb2.SkillServiceDescribeRequest()
        reply = await self.stub.Describe(request, timeout=_START_SECONDS, wait_for_ready=True)
        await self._health.Check(health_pb2.HealthCheckRequest(), timeout=_START_SECONDS)
        self._described, self._unchanged = reply, True
        self.contracts = [wire.contract_from_proto(message) for message in reply.contracts]

    async def ready(self) -> bool:
        self._unchanged = self.usable
        check, describe = health_pb2.HealthCheckRequest(), skill_pb2.SkillServiceDescribeRequest()
        try:
            health = await self._health.Check(check, timeout=_CHECK_SECONDS)
            reply = await self.stub.Describe(describe, timeout=_CHECK_SECONDS)
        except grpc.aio.AioRpcError as error:
            self._unchanged = False
            self.stuck = _SILENT if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED else None
            return False
        self.stuck = None
        self._unchanged = reply == self._described
        if not self._unchanged:
            raise SkillwayError("The process now serves other contracts. Restart its sidecar.")
        return bool(health.status == health_pb2.HealthCheckResponse.SERVING)


class _SidecarRunner:
    def __init__(self, contract: Contract, upstream: _Upstream) -> None:
        self.contract = contract
        self.ready_checks: Sequence[ReadyCheck] = (upstream.ready,)
        self._upstream = upstream

    async def run(
        self,
        request: skill_pb2.SkillServiceInvokeRequest,
        timeout: float,
        span: Span,
        report: ProgressSink | None,
    ) -> str | Failure:
        if not request.context.access_token:
            return await self._forward(request, timeout, span)
        mask = TokenMask(request.context.access_token)
        with mask.on_logs():
            outcome = await self._forward(request, timeout, span)
        return mask.failure(outcome) if isinstance(outcome, Failure) else outcome

    async def _forward(
        self, request: skill_pb2.SkillServiceInvokeRequest, timeout: float, span: Span
    ) -> str | Failure:
        if not self._upstream.usable:
            return Failure(Code.UNAVAILABLE, Stage.EXECUTE, "The skill's process is down.")
        metadata = (("traceparent", span.traceparent),)
        try:
            reply = await self._upstream.stub.Invoke(request, timeout=timeout, metadata=metadata)
        except grpc.aio.AioRpcError as error:
            if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
                return Failure(Code.TIMEOUT, Stage.EXECUTE, "The skill ran out of time.")
            return self._fault(Code.OUTCOME_UNKNOWN, error.details(), span)
        if not reply.HasField("error"):
            return str(reply.data_json)
        try:
            failure = wire.failure_from_proto(reply.error)
        except ValueError as problem:
            return self._fault(Code.SKILL_CRASHED, f"its error is malformed: {problem}", span)
        if failure.code not in _ANSWERS:
            return self._fault(Code.SKILL_CRASHED, failure.message, span)
        return Failure(failure.code, Stage.EXECUTE, failure.message, details=failure.details)

    def stuck(self) -> Stuck | None:
        return self._upstream.stuck

    def _fault(self, code: Code, cause: str | None, span: Span) -> Failure:
        shown = "see its own log" if self.contract.has_secrets else cause
        log.error("%s failed: %s", self.contract, shown, extra={"trace_id": span.trace_id})
        return Failure(code, Stage.EXECUTE, f"{self.contract.name} failed.")


@asynccontextmanager
async def sidecar_runners(address: network.Address) -> AsyncIterator[list[Runner]]:
    if not network.is_loopback(address.host):
        raise SkillwayError(
            f"{address} is not a loopback address, so others could call the skill past its "
            "sidecar. Have it listen on 127.0.0.1, and give that address."
        )
    channel = network.channel(str(address), None)
    try:
        upstream = _Upstream(channel)
        try:
            await upstream.describe()
        except grpc.aio.AioRpcError as error:
            raise SkillwayError(
                f"Nothing at {address} answers as a skill ({error.code().name}). It must serve "
                "skillway.v1.SkillService and grpc.health.v1.Health."
            ) from None
        if not upstream.contracts:
            raise SkillwayError(f"The process at {address} describes no skill.")
        for contract in upstream.contracts:
            if contract.durable:
                raise SkillwayError(f"{contract} is durable, which only a skill in Python can be.")
        yield [_SidecarRunner(contract, upstream) for contract in upstream.contracts]
    finally:
        await asyncio.shield(channel.close())
