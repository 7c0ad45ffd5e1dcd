"""Asks a process how a job's attempt ended, after a connection has broken or a gateway has died."""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import grpc

from skillway.clock import Clock
from skillway.contracts.contract import Contract, Effect
from skillway.contracts.errors import Code
from skillway.contracts.limits import COMPENSATION_SECONDS, JOB_KEPT_SECONDS
from skillway.gateway.calls.call import Requester
from skillway.gateway.calls.outcome import AttemptOutcome, Ending
from skillway.gateway.dispatch.blame import blame_for
from skillway.gateway.dispatch.deadlines import deadlines_of
from skillway.gateway.dispatch.sender import Delivery, Sender, failed
from skillway.gateway.store.job_documents import Sent
from skillway.gateway.upstream.backend import Backend
from skillway.gateway.upstream.balancer import Balancer
from skillway.gateway.upstream.call_stream import NotSent
from skillway.protos import skill_pb2

# A process that cannot be reached for this long is taken to be dead.
_UNREACHABLE_SECONDS = 3
_RETRY_SECONDS = 0.25
_TRIES_TO_FORGET = 3
# A process gets this long to answer, beyond the time by which the run must have ended.
_ANSWER_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Follower:
    """Finds out how a job's attempts ended, by their run ids."""

    _balancer: Balancer
    _sender: Sender
    _clock: Clock

    async def resolve(self, sent: Sent, contract: Contract, requester: Requester) -> AttemptOutcome:
        """Finds the outcome of an attempt that was sent before this leg of its job."""
        delivery = await self.follow(sent, contract, requester)
        now = self._clock.time()
        return AttemptOutcome(
            contract,
            sent.instance,
            sent.at,
            now - sent.at,
            delivery.ending,
            blame_for(
                delivery.ending, contract, deadlines_of(contract, None, sent.at), now - sent.at, now
            ),
            delivery.ran,
            delivery.data_json,
            delivery.failure,
            run_id=sent.run_id,
        )

    async def send_and_follow(
        self,
        send: Callable[[], Awaitable[Delivery]],
        sent: Sent,
        contract: Contract,
        requester: Requester,
    ) -> Delivery:
        """Sends an attempt, and asks its process for the outcome if no answer arrives."""
        delivery = await send()
        unheard = (
            delivery.ending is Ending.TIMED_OUT and delivery.ran and sent.effect != Effect.READ
        )
        if sent.held and (delivery.ending is Ending.LOST or unheard):
            return await self.follow(sent, contract, requester)
        return delivery

    async def follow(self, sent: Sent, contract: Contract, requester: Requester) -> Delivery:
        """Waits for the attempt's outcome. Asking never starts the call."""
        clock, lost = self._clock, failed(Ending.LOST, Code.OUTCOME_UNKNOWN)
        if not sent.held or clock.time() - sent.at > JOB_KEPT_SECONDS:
            return lost
        request = _request(sent, skill_pb2.RUN_ACTION_FOLLOW)
        ends_by = sent.at + contract.timeout + (COMPENSATION_SECONDS if sent.nests else 0)
        reached_at = clock.time()
        with self._balancer.channel_to((sent.address, sent.process)) as channel:
            while (asked_at := clock.time()) - reached_at < _UNREACHABLE_SECONDS:
                seconds = request.context.timeout = max(ends_by - asked_at, 0) + _ANSWER_SECONDS
                try:
                    return await self._sender.exchange(
                        channel, request, contract, seconds, requester, requester.traceparent or ""
                    )
                except grpc.aio.AioRpcError as error:
                    if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
                        return failed(Ending.TIMED_OUT, Code.TIMEOUT)
                    if clock.time() - asked_at > _UNREACHABLE_SECONDS and channel.connected:
                        reached_at = clock.time()
                except NotSent:
                    # A new connection is still being made, or the process's loop is held up.
                    pass
                await asyncio.sleep(_RETRY_SECONDS)
        return lost

    async def forget(self, sent: Sent) -> None:
        """Tells the process to drop the attempt's outcome, and to cancel it if it is a read."""
        if not sent.held:
            return
        request = _request(sent, skill_pb2.RUN_ACTION_FORGET)
        with self._balancer.channel_to((sent.address, sent.process)) as channel:
            for _ in range(_TRIES_TO_FORGET):
                with contextlib.suppress(grpc.aio.AioRpcError, NotSent):
                    token = self._sender.token(sent.skill)
                    await channel.invoke(request, _ANSWER_SECONDS, token, "")
                    return
                await asyncio.sleep(_RETRY_SECONDS)


def job_attempt(contract: Contract, backend: Backend, now: float) -> Sent:
    """What must be stored of an attempt so that any gateway can follow it."""
    instance = backend.instance
    return Sent(
        secrets.token_hex(16),
        now,
        contract.name,
        contract.version,
        contract.digest,
        Effect(contract.effect),
        instance.id,
        instance.address,
        instance.process,
        instance.holds_outcomes,
        bool(contract.depends_on),
    )


def _request(sent: Sent, action: skill_pb2.RunAction) -> skill_pb2.SkillServiceInvokeRequest:
    return skill_pb2.SkillServiceInvokeRequest(
        skill=sent.skill,
        version=sent.version,
        digest=sent.digest,
        instance=sent.instance,
        run_id=sent.run_id,
        action=action,
    )
