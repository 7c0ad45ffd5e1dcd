"""Sends one attempt to one instance. Only this module interprets what skills and gRPC answer."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import grpc
from cachetools import TTLCache
from msgspec import Struct
from opentelemetry.trace import SpanKind

from skillway.clock import Clock
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Failure, Refusal, Stage
from skillway.contracts.json_text import longer_than
from skillway.gateway.access.access import Access
from skillway.gateway.access.nesting import Parent, Step
from skillway.gateway.calls.outcome import Ending
from skillway.gateway.calls.plan import AcceptedCall
from skillway.gateway.dispatch.deadlines import AttemptTimes
from skillway.gateway.upstream.backend import Backend
from skillway.protos.skill_pb2 import Error, SkillServiceInvokeRequest
from skillway.transport import tokens, wire
from skillway.transport.tracing import Tracing

# A skill's runtime answers with these, and only before the handler starts.
_REFUSED_STATUSES = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.NOT_FOUND)
_ENDINGS = {
    Code.SKILL_ERROR: Ending.ANSWERED,
    Code.INVALID_ARGUMENTS: Ending.REJECTED,
    Code.UNAVAILABLE: Ending.REFUSED,
    Code.OVERLOADED: Ending.BUSY,
    Code.TIMEOUT: Ending.TIMED_OUT,
    Code.OUTCOME_UNKNOWN: Ending.LOST,
}


class Delivery(Struct, frozen=True):
    ending: Ending
    failure: Failure | None = None
    # False only if the handler provably never started.
    ran: bool = True
    data_json: str = "null"


class Sender:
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
        # By the clock that tokens expire on, which also runs while a laptop sleeps.
        self._authorizations: TTLCache[str, str] = TTLCache(
            100_000, tokens.LIFETIME_SECONDS / 2, clock.time
        )

    async def send(
        self,
        accepted: AcceptedCall,
        contract: Contract,
        backend: Backend,
        times: AttemptTimes,
        steps: dict[str, Step],
    ) -> Delivery:
        """The skill's nested calls are noted in `steps`."""
        request = _request(accepted, contract, backend.instance.id, times.told)
        with (
            self._tracing.child("attempt", accepted.span, SpanKind.CLIENT) as span,
            self._nested_token(accepted, contract, times.waited, steps) as token,
        ):
            span.set({"skillway.version": contract.version, "skillway.instance": request.instance})
            if token:
                request.context.gateway_token = token
                request.context.gateway_address = self._gateway_address
            authorization = self._authorization(contract.name)
            metadata = ("authorization", authorization), ("traceparent", span.traceparent)
            try:
                response = await backend.channel.invoke(request, times.waited, metadata)
            except grpc.aio.AioRpcError as error:
                delivery = self._from_status(error, contract)
            else:
                if response.HasField("error"):
                    delivery = self._from_error(response.error, contract)
                else:
                    delivery = self._from_data(response.data_json, contract)
            if delivery.failure:
                span.fail(delivery.failure.code)
            return delivery

    def _authorization(self, skill: str) -> str:
        try:
            return self._authorizations[skill]
        except KeyError:
            value = self._authorizations[skill] = f"Bearer {self._signer.sign(skill)}"
            return value

    def _nested_token(
        self, accepted: AcceptedCall, contract: Contract, seconds: float, steps: dict[str, Step]
    ) -> AbstractContextManager[str | None]:
        if not contract.depends_on:
            return nullcontext()
        call, identity = accepted.call, accepted.call.requester.identity
        parent = Parent(
            accepted.id,
            (*(identity.parent.chain if identity.parent else ()), contract),
            call.requester.session,
            self._clock.time() + seconds,
            call.unconfirmed_chat,
            call.purpose,
            steps,
        )
        return self._access.nested_token(replace(identity, parent=parent))

    def _from_data(self, data_json: str, contract: Contract) -> Delivery:
        if longer_than(data_json, self._access.limits.result_bytes):
            return self._too_large(contract)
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
            return _failed(Ending.CRASHED, Code.SKILL_CRASHED)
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
            refused = Failure(Code.UNAVAILABLE, Stage.EXECUTE, "", details={"refused": status.name})
            return Delivery(Ending.REFUSED, refused, ran=False)
        if status is grpc.StatusCode.DEADLINE_EXCEEDED:
            return _failed(Ending.TIMED_OUT, Code.TIMEOUT)
        if status is grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than" in str(error.details()):
            return self._too_large(contract)
        return _failed(Ending.LOST, Code.OUTCOME_UNKNOWN)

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
    request = SkillServiceInvokeRequest(
        skill=contract.name,
        version=contract.version,
        digest=contract.digest,
        instance=instance,
        arguments_json=accepted.arguments_json,
    )
    # Filled in place, since a message given to another is copied.
    context = request.context
    context.caller, context.trace_id = requester.identity.caller, accepted.span.trace_id
    context.timeout = seconds
    if requester.identity.user:
        context.user = requester.identity.user
    if requester.session:
        context.session = requester.session
    if key := accepted.call.private_key:
        context.idempotency_key = key
    return request


def _failed(ending: Ending, code: Code) -> Delivery:
    return Delivery(ending, Failure(code, Stage.EXECUTE, ""))
