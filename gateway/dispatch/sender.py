"""Sends one attempt to one instance, and says what is known of how it ended."""

import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import grpc
from cachetools import TTLCache
from msgspec import Struct

from skillway.contracts.contract import Contract, Effect
from skillway.contracts.errors import Code, Failure, Refusal, Stage
from skillway.contracts.json_text import longer_than
from skillway.contracts.limits import COMPENSATION_SECONDS
from skillway.gateway.access.access import Access
from skillway.gateway.access.identity import Parent
from skillway.gateway.calls.call import CallState
from skillway.gateway.upstream.balancer import Backend
from skillway.protos.skill_pb2 import Error, SkillServiceInvokeRequest
from skillway.transport import tokens, wire

# A skill's runtime answers with these, and only before the handler starts.
_REFUSED_STATUSES = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.NOT_FOUND)
_REFUSED_CODES = (Code.UNAVAILABLE, Code.OVERLOADED)
_ANSWERS = (Code.SKILL_ERROR, Code.INVALID_ARGUMENTS, Code.TIMEOUT, Code.OUTCOME_UNKNOWN)


class Delivery(Struct, frozen=True):
    data_json: str = "null"
    failure: Failure | None = None
    # False only if the handler provably never started.
    ran: bool = True


class Sender:
    def __init__(self, signer: tokens.Signer, access: Access, gateway_address: str) -> None:
        self._signer = signer
        self._access = access
        self._gateway_address = gateway_address
        # By the clock that tokens expire on, which also runs while a laptop sleeps.
        self._authorizations: TTLCache[str, str] = TTLCache(
            100_000, tokens.LIFETIME_SECONDS / 2, time.time
        )

    async def send(
        self, state: CallState, contract: Contract, backend: Backend, seconds: float, trace: str
    ) -> Delivery:
        """`seconds` is how long the caller will wait, and `trace` the attempt's traceparent."""
        request = _request(state, contract, backend.instance.id, seconds)
        timeout = _timeout(state, contract, seconds)
        metadata = ("authorization", self._authorization(contract.name)), ("traceparent", trace)
        with self._nested_token(state, contract, timeout) as token:
            if token:
                request.context.gateway_token = token
                request.context.gateway_address = self._gateway_address
            try:
                response = await backend.channel.invoke(request, timeout=timeout, metadata=metadata)
            except grpc.aio.AioRpcError as error:
                return self._from_status(error, contract)
        if response.HasField("error"):
            return self._from_error(response.error, contract)
        return self._from_data(response.data_json, contract)

    def _authorization(self, skill: str) -> str:
        try:
            return self._authorizations[skill]
        except KeyError:
            value = self._authorizations[skill] = f"Bearer {self._signer.sign(skill)}"
            return value

    def _nested_token(
        self, state: CallState, contract: Contract, seconds: float
    ) -> AbstractContextManager[str | None]:
        if not contract.depends_on:
            return nullcontext()
        call, identity = state.call, state.call.requester.identity
        chain = (*(identity.parent.chain if identity.parent else ()), contract)
        session, deadline = call.requester.session, time.time() + seconds
        parent = Parent(state.id, chain, session, deadline, call.unconfirmed_chat, state.held)
        return self._access.nested_token(replace(identity, parent=parent))

    def _from_data(self, data_json: str, contract: Contract) -> Delivery:
        if longer_than(data_json, self._access.limits.result_bytes):
            return self._too_large(contract)
        try:
            contract.check_output(data_json)
        except Refusal as refusal:
            return Delivery(failure=refusal.failure)
        return Delivery(data_json)

    def _from_error(self, error: Error, contract: Contract) -> Delivery:
        if error.ByteSize() > self._access.limits.result_bytes:
            return self._too_large(contract)
        try:
            failure = wire.failure_from_proto(error)
        except ValueError:
            return _failed(Code.SKILL_CRASHED)
        if failure.code in _REFUSED_CODES:
            return Delivery(failure=failure, ran=False)
        if failure.code not in _ANSWERS:
            failure = Failure(Code.SKILL_CRASHED, Stage.EXECUTE, "", details=failure.details)
        return Delivery(failure=failure, ran=failure.stage is not Stage.VALIDATE)

    def _from_status(self, error: grpc.aio.AioRpcError, contract: Contract) -> Delivery:
        status = error.code()
        if status in _REFUSED_STATUSES:
            refused = Failure(Code.UNAVAILABLE, Stage.EXECUTE, "", details={"refused": status.name})
            return Delivery(failure=refused, ran=False)
        if status is grpc.StatusCode.DEADLINE_EXCEEDED:
            return _failed(Code.TIMEOUT)
        if status is grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than" in str(error.details()):
            return self._too_large(contract)
        return _failed(Code.OUTCOME_UNKNOWN)

    def _too_large(self, contract: Contract) -> Delivery:
        message = (
            f"{contract.name} ran, but its result is over the limit of "
            f"{self._access.limits.result_bytes:,} bytes (limits.result_bytes). Ask it for less."
        )
        return Delivery(failure=Failure(Code.TOO_LARGE, Stage.OUTPUT, message))


def _request(
    state: CallState, contract: Contract, instance: str, seconds: float
) -> SkillServiceInvokeRequest:
    call, requester = state.call, state.call.requester
    request = SkillServiceInvokeRequest(
        skill=contract.name,
        version=contract.version,
        digest=contract.digest,
        instance=instance,
        arguments_json=state.arguments_json,
    )
    # Filled in place, since a message given to another is copied.
    context = request.context
    context.caller, context.trace_id = requester.identity.caller, state.span.trace_id
    context.timeout = seconds
    if requester.identity.user:
        context.user = requester.identity.user
    if requester.session:
        context.session = requester.session
    if call.idempotency_key:
        context.idempotency_key = call.idempotency_key
    return request


def _timeout(state: CallState, contract: Contract, seconds: float) -> float:
    """A write that has begun runs to its end, and its result is kept for a repeat of its key."""
    if contract.effect == Effect.WRITE:
        seconds = contract.timeout
    elif contract.effect == Effect.IDEMPOTENT:
        seconds = max(seconds, state.started_at + contract.timeout - time.time())
    return seconds + COMPENSATION_SECONDS if contract.depends_on else seconds


def _failed(code: Code) -> Delivery:
    return Delivery(failure=Failure(code, Stage.EXECUTE, ""))
