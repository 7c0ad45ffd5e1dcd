"""Runs a held call that has every yes it needs, as whoever asked for it."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass, replace

from msgspec import structs

from skillway.clock import Clock
from skillway.contracts import json_text
from skillway.contracts.errors import Code, Refusal
from skillway.contracts.limits import COMPENSATION_SECONDS, JOB_KEPT_SECONDS
from skillway.contracts.result import Result
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.access import Access
from skillway.gateway.access.identity import Identity, Token, is_oidc_caller
from skillway.gateway.access.nesting import Impact, Purpose
from skillway.gateway.calls.call import Call, Origin, Requester
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.capacity.allowance import Allowance, Capacity
from skillway.gateway.dispatch import failures
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.dispatch.job_port import JobPort
from skillway.gateway.dispatch.kept_tokens import KeptTokens
from skillway.gateway.dispatch.policy import Policy
from skillway.gateway.store.approvals import HeldCalls
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.held_call import ApprovalState, EndedCall, HeldCall
from skillway.gateway.store.jobs import lineage
from skillway.tasks import Tasks

log = logging.getLogger(__name__)

RESUME_SECONDS = 1
_RETRY_SECONDS = 5
# For how long after its call's end a gateway tries to store the result.
_STORING_SECONDS = 60


@dataclass(frozen=True, slots=True)
class HeldRuns:
    """Takes approved calls from the store, runs them and stores what came of them."""

    _held_calls: HeldCalls
    _dispatcher: Dispatcher
    _jobs: JobPort
    _access: Access
    _catalogue: Catalogue
    _policy: Policy
    _tokens: KeptTokens
    _capacity: Capacity
    _tasks: Tasks
    _clock: Clock

    def asker(self, held: HeldCall, token: Token | None) -> Identity:
        """It runs with the rights of whoever asked, never those of whoever approved."""
        claims = json_text.loads(held.claims_json)
        identity = self._access.recall(held.caller, held.user, held.roles, claims)
        grants = identity.grants.in_workflow if held.nested else identity.grants
        return replace(identity, grants=grants, token=token)

    def needs_token(self, held: HeldCall) -> bool:
        return is_oidc_caller(held.caller) and self._policy.needs_token(held.skill)

    async def ready_asker(self, held: HeldCall) -> Identity | None:
        """The asker, or None if the call needs a token that this gateway cannot get now."""
        asker = self.asker(held, self._tokens.get(held.id))
        # A job waits for a token by itself.
        if held.job_id or not self.needs_token(held):
            return asker
        with contextlib.suppress(Refusal):
            if asker.token:
                await self._policy.access_token(asker, held.skill)
                # The token may have expired while the issuer was being asked.
                return asker if held.id in self._tokens else None
        return None

    async def take(self, held: HeldCall) -> bool:
        """True for exactly one gateway and answer, which must then `run` it."""
        contract = self._catalogue.contract(held.skill, held.version)
        longest = (contract.timeout if contract else 0) + COMPENSATION_SECONDS + _STORING_SECONDS
        longest += JOB_KEPT_SECONDS if held.job_id else 0
        running = EndedCall(
            held, ApprovalState.APPROVED, running_until=self._clock.time() + longest
        )
        return await self._held_calls.take(running)

    async def run(
        self, requester: Requester, held: HeldCall, if_not_run: HeldCall
    ) -> tuple[CallRecord, ApprovalState]:
        """After a transient error before it ran, the call waits again, as `if_not_run`."""
        record = await self._dispatcher.record_of(call_of(requester, held))
        error = record.result.error
        if not error or record.ran or record.replayed:
            ended = EndedCall(held, ApprovalState.APPROVED, result=record.result)
        else:
            ended = EndedCall(held, ApprovalState.VOID, error.message)
        again = if_not_run if _may_run_later(held, record) else None
        try:
            return record, await self._store(ended, again)
        except StoreDown:
            self._tasks.spawn(self._store_later(ended, again))
            return record, _state(again) if again else ended.state

    async def leave_to_job(self, requester: Requester, held: HeldCall, *, wait: bool) -> CallRecord:
        """For a call that has been taken, which has woken its job."""
        self._jobs.nudge()
        result = Result(held.skill, held.trace_id, version=held.version)
        record = CallRecord(
            held.id, held.trace_id, call_of(requester, held), result, held.created_at, 0
        )
        if not wait:
            return record
        job_id = lineage(str(held.job_id))[0]
        goes_on = replace(result, error=failures.goes_on_as_job(held.skill, job_id))
        call = structs.replace(record.call, requester=requester)
        return await self._dispatcher.after_job(
            structs.replace(
                record, call=call, result=goes_on, job_id=job_id, job_impact=Impact.UNKNOWN
            )
        )

    async def resume(self) -> None:
        """Call every `RESUME_SECONDS`. It runs what was approved where its token was not."""
        if self._tokens:
            for approval_id in await self._held_calls.approved_ids():
                held = approval_id in self._tokens and await self._held_calls.get(approval_id)
                if held and (token := self._tokens.pop(approval_id, None)):
                    self._tasks.spawn(self._resume(held, token))

    async def _resume(self, held: HeldCall, token: Token) -> None:
        """After a transient error it is tried again, for as long as the token lives."""
        asker = self.asker(held, token)
        try:
            await self._policy.access_token(asker, held.skill)
            again = await self._run_unless_taken(asker, held)
        except Refusal as refusal:
            again = refusal.failure.retryable
        if again:
            await asyncio.sleep(_RETRY_SECONDS)
            self._tokens.setdefault(held.id, token)

    async def _run_unless_taken(self, asker: Identity, held: HeldCall) -> bool:
        """Whether it waits again."""
        if not await self.take(held):
            return False
        with Allowance(self._capacity, held.caller) as allowance:
            record, _ = await self.run(Requester(asker, allowance=allowance), held, held)
        return _may_run_later(held, record)

    async def _store(self, ended: EndedCall, again: HeldCall | None) -> ApprovalState:
        if again and await self._held_calls.put_back(again):
            return _state(again)
        await self._held_calls.finish(ended)
        self._tokens.pop(ended.held.id, None)
        return ended.state

    async def _store_later(self, ended: EndedCall, again: HeldCall | None) -> None:
        for _ in range(_STORING_SECONDS):
            await asyncio.sleep(1)
            with contextlib.suppress(StoreDown):
                await self._store(ended, again)
                return
        log.error("What came of approval %s is lost, since the store is down.", ended.held.id)


def call_of(requester: Requester, held: HeldCall) -> Call:
    # Once it is taken, nobody can answer again, so it must not end with its request.
    patient = replace(requester, session=held.session, traceparent=held.traceparent, deadline=None)
    return Call(
        patient,
        held.skill,
        held.arguments_json,
        Origin(held.origin),
        held.asked_version,
        held.idempotency_key,
        approved=held,
        own_purpose=Purpose.COMPENSATION if held.compensation else Purpose.CALLER,
    )


def _may_run_later(held: HeldCall, record: CallRecord) -> bool:
    """A token that expires at the last moment must not undo a second person's yes."""
    error = None if record.ran else record.result.error
    return bool(error and (error.retryable or (held.by and error.code is Code.UNAUTHENTICATED)))


def _state(held: HeldCall) -> ApprovalState:
    return ApprovalState.APPROVED if held.approved else ApprovalState.WAITING
