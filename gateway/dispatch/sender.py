"""Sends one attempt to one instance. Only this module interprets what skills and gRPC answer."""

import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import grpc
from cachetools import TTLCache
from msgspec import Struct, structs
from opentelemetry.trace import SpanKind

from skillway.clock import Clock
from skillway.contracts.contract import Contract, Effect
from skillway.contracts.errors import Code, Failure, Refusal, Stage
from skillway.contracts.json_text import longer_than
from skillway.contracts.limits import KIB
from skillway.contracts.secrets import MASK
from skillway.gateway.access.access import Access
from skillway.gateway.access.nesting import Parent, Step
from skillway.gateway.calls.call import Requester
from skillway.gateway.calls.outcome import Ending
from skillway.gateway.calls.plan import AcceptedCall
from skillway.gateway.capacity.allowance import COPIES, Allowance
from skillway.gateway.dispatch.deadlines import AttemptTimes
from skillway.gateway.upstream.backend import Backend
from skillway.gateway.upstream.call_stream import NotSent
from skillway.gateway.upstream.channel import Channel
from skillway.protos.skill_pb2 import (
    Error,
    KeptOutcome,
    SkillServiceInvokeRequest,
    SkillServiceInvokeResponse,
)
from skillway.transport import tokens, wire
from skillway.transport.tracing import Tracing

# A skill's runtime answers with these, and only before the handler starts.
_REFUSED_STATUSES = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.NOT_FOUND)
# A larger outcome stays in the skill's process until there is room for it.
_INLINE_BYTES = 32 * KIB
# Collecting an outcome costs an RPC, so while memory is plentiful a few calls get a higher limit.
_LARGE_INLINE_BYTES, _MOST_LARGE_INLINE = 256 * KIB, 64
_ENDINGS = {
    Code.SKILL_ERROR: Ending.ANSWERED,
    Code.INVALID_ARGUMENTS: Ending.REJECTED,
    Code.UNAVAILABLE: Ending.REFUSED,
    Code.OVERLOADED: Ending.BUSY,
    Code.TIMEOUT: Ending.TIMED_OUT,
    Code.OUTCOME_UNKNOWN: Ending.LOST,
}


class Delivery(Struct, frozen=True):
    """What came back from one attempt, before blame is assigned."""

    ending: Ending
    failure: Failure | None = None
    # False only if the handler provably never started.
    ran: bool = True
    data_json: str = "null"


class Sender:
    """Sends an attempt, checks the output, and turns every answer or error into a `Delivery`."""

    def __init__(
        self,
        signer: tokens.Signer,
        access: Access,
        gateway_address: str,
        tracing: Tracing,
        clock: Clock,
    ) -> None:
        self._signer = signer
        self._access = access
        self._gateway_address = gateway_address
        self._tracing = tracing
        self._clock = clock
        self._large_inline = 0
        # Tokens expire by the wall clock, which unlike the monotonic one runs during a suspend.
        self._tokens: TTLCache[str, str] = TTLCache(
            100_000, tokens.LIFETIME_SECONDS / 2, clock.time
        )

    async def send(
        self,
        accepted: AcceptedCall,
        contract: Contract,
        backend: Backend,
        times: AttemptTimes,
        steps: dict[str, Step],
        run_id: str = "",
    ) -> Delivery:
        """The skill's nested calls are noted in `steps`."""
        request = _request(accepted, contract, backend.instance.id, times.skill_timeout)
        if run_id:
            request.run_id = run_id
        with (
            self._tracing.child("attempt", accepted.span, SpanKind.CLIENT) as span,
            self._nested_token(accepted, contract, times.gateway_timeout, steps) as token,
        ):
            span.set({"skillway.version": contract.version, "skillway.instance": request.instance})
            if token:
                request.context.gateway_token = token
                request.context.gateway_address = self._gateway_address
            requester = accepted.call.requester
            try:
                delivery = await self.exchange(
                    backend.channel,
                    request,
                    contract,
                    times.gateway_timeout,
                    requester,
                    span.traceparent,
                )
            except NotSent as unsent:
                late = structs.replace(failed(Ending.TIMED_OUT, Code.TIMEOUT), ran=False)
                delivery = late if unsent.timed_out else _refused("NOT_SENT")
            except grpc.aio.AioRpcError as error:
                delivery = self._from_status(error, contract)
            if delivery.ending is Ending.SUCCEEDED and contract is accepted.plan.previous:
                # The caller expects the promoted version's output, so that schema must fit too.
                delivery = self._from_data(delivery.data_json, accepted.plan.contract)
            if accepted.access_token:
                # The token must not leak, and a result may be shown to a model or stored.
                masked = delivery.data_json.replace(accepted.access_token.text, MASK)
                delivery = structs.replace(delivery, data_json=masked)
            if delivery.failure:
                span.fail(delivery.failure.code)
            return delivery

    async def exchange(
        self,
        channel: Channel,
        request: SkillServiceInvokeRequest,
        contract: Contract,
        seconds: float,
        requester: Requester,
        traceparent: str,
    ) -> Delivery:
        """Sends the request and interprets the answer. Raises as `Channel.invoke` does."""
        until, token = self._clock.time() + seconds, self.token(contract.name)
        large = self._large_inline < _MOST_LARGE_INLINE and requester.allowance.has_plenty
        request.inline_bytes = _LARGE_INLINE_BYTES if large else _INLINE_BYTES
        self._large_inline += large
        try:
            response = await channel.invoke(
                request, seconds, token, traceparent, requester.on_progress
            )
        finally:
            self._large_inline -= large
        if response.HasField("kept"):
            return await self._collect(response.kept, contract, channel, requester.allowance, until)
        return await self._from_response(response, contract, requester.allowance, 0)

    async def _collect(
        self,
        kept: KeptOutcome,
        contract: Contract,
        channel: Channel,
        allowance: Allowance,
        until: float,
    ) -> Delivery:
        """Fetches a large outcome once memory allows. Only a read's is dropped for lack of room."""
        size, refused = COPIES * kept.bytes, None
        if kept.bytes > self._access.limits.result_bytes:
            refused = self._too_large(contract)
        elif contract.effect != Effect.READ:
            await allowance.take_or_overdraw(size)
        elif not await allowance.take_for_result(size, until - self._clock.time()):
            refused = failed(Ending.NO_ROOM, Code.OVERLOADED)
        try:
            response = await channel.collect(kept, discard=refused is not None)
        except grpc.aio.AioRpcError:
            return refused or failed(Ending.LOST, Code.OUTCOME_UNKNOWN)
        return refused or await self._from_response(response, contract, allowance, size)

    async def _from_response(
        self,
        response: SkillServiceInvokeResponse,
        contract: Contract,
        allowance: Allowance,
        taken: int,
    ) -> Delivery:
        """`taken` is the number of bytes that the allowance already holds for this response."""
        if response.HasField("error"):
            return self._from_error(response.error, contract)
        await allowance.turn(taken // COPIES)
        data_json = response.data_json
        if not taken:
            await allowance.turn(len(data_json))
        # A single wide character makes every character of the text take more memory.
        allowance.count(max((COPIES - 1) * len(data_json) + sys.getsizeof(data_json) - taken, 0))
        # A collected outcome's size is already checked, and measuring non-ASCII text is slow.
        if not taken and longer_than(data_json, self._access.limits.result_bytes):
            return self._too_large(contract)
        return self._from_data(data_json, contract)

    def token(self, skill: str) -> str:
        try:
            return self._tokens[skill]
        except KeyError:
            token = self._tokens[skill] = self._signer.sign(skill)
            return token

    def _nested_token(
        self, accepted: AcceptedCall, contract: Contract, seconds: float, steps: dict[str, Step]
    ) -> AbstractContextManager[str | None]:
        if not (contract.depends_on or contract.durable):
            return nullcontext()
        call, identity = accepted.call, accepted.call.requester.identity
        sides = identity.parent.sides if identity.parent else {}
        if rollout := accepted.plan.rollout:
            sides = sides | {rollout.id: contract.version == rollout.canary}
        parent = Parent(
            accepted.id,
            (*(identity.parent.chain if identity.parent else ()), contract),
            call.requester.session,
            self._clock.time() + seconds,
            call.unconfirmed_chat,
            call.purpose,
            steps,
            identity.parent.root_id if identity.parent else accepted.id,
            sides,
        )
        grants = identity.grants.in_workflow
        return self._access.nested_token(replace(identity, grants=grants, parent=parent))

    def _from_data(self, data_json: str, contract: Contract) -> Delivery:
        try:
            contract.check_output(data_json)
        except Refusal as refusal:
            return Delivery(Ending.INVALID_OUTPUT, refusal.failure)
        return Delivery(Ending.SUCCEEDED, data_json=data_json)

    def _from_error(self, error: Error, contract: Contract) -> Delivery:
        if error.ByteSize() > self._access.limits.result_bytes:
            return self._too_large(contract)
        try:
            failure = wire.failure_from_proto(error)
        except ValueError:
            return failed(Ending.CRASHED, Code.SKILL_CRASHED)
        ending = _ENDINGS.get(failure.code, Ending.CRASHED)
        if ending is Ending.CRASHED:
            failure = Failure(Code.SKILL_CRASHED, Stage.EXECUTE, "", details=failure.details)
        elif ending is Ending.LOST and contract.depends_on and failure.details:
            # Only a workflow that is still alive reports on its steps.
            ending = Ending.IN_DOUBT
        unstarted = ending in (Ending.REFUSED, Ending.BUSY) or (
            ending is Ending.REJECTED and failure.stage is Stage.VALIDATE
        )
        return Delivery(ending, failure, not unstarted)

    def _from_status(self, error: grpc.aio.AioRpcError, contract: Contract) -> Delivery:
        status = error.code()
        if status in _REFUSED_STATUSES:
            return _refused(status.name)
        if status is grpc.StatusCode.DEADLINE_EXCEEDED:
            return failed(Ending.TIMED_OUT, Code.TIMEOUT)
        if status is grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than" in str(error.details()):
            return self._too_large(contract)
        return failed(Ending.LOST, Code.OUTCOME_UNKNOWN)

    def _too_large(self, contract: Contract) -> Delivery:
        message = (
            f"{contract.name} ran, but its result is over the limit of "
            f"{self._access.limits.result_bytes:,} bytes (limits.result_bytes). Ask it for less."
        )
        return Delivery(Ending.TOO_LARGE, Failure(Code.TOO_LARGE, Stage.OUTPUT, message))


def _request(
    accepted: AcceptedCall, contract: Contract, instance: str, seconds: float
) -> SkillServiceInvokeRequest:
    requester = accepted.call.requester
    identity = requester.identity
    request = SkillServiceInvokeRequest(
        skill=contract.name,
        version=contract.version,
        digest=contract.digest,
        instance=instance,
        arguments_json=accepted.arguments_json,
    )
    # Filled in place, since protobuf copies a message that is passed to a constructor.
    context = request.context
    context.caller, context.trace_id = identity.caller, accepted.span.trace_id
    context.timeout = seconds
    context.roles.extend(identity.grants.roles)
    if identity.user:
        context.user = identity.user
    if identity.verified:
        context.user_verified, context.claims_json = True, identity.claims.passed_json
    if accepted.access_token:
        context.access_token = accepted.access_token.text
    if requester.session:
        context.session = requester.session
    if key := accepted.call.private_key:
        context.idempotency_key = key
    if accepted.call.job:
        context.job_id = accepted.call.job.job_id
    return request


def _refused(cause: str) -> Delivery:
    failure = Failure(Code.UNAVAILABLE, Stage.EXECUTE, "", details={"refused": cause})
    return Delivery(Ending.REFUSED, failure, ran=False)


def failed(ending: Ending, code: Code) -> Delivery:
    return Delivery(ending, Failure(code, Stage.EXECUTE, ""))
