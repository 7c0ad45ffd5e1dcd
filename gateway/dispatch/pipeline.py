"""The steps that every call takes, whichever front it came through."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from msgspec import structs

from skillway.clock import Clock
from skillway.contracts import json_text
from skillway.contracts.contract import Contract, Effect, riskier
from skillway.contracts.errors import TRY_AGAIN, Code, Refusal, Stage
from skillway.contracts.result import Result
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access import rules
from skillway.gateway.access.access import Access
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.access.rate_limits import RateLimiter
from skillway.gateway.access.rule_set import NeedsApproval
from skillway.gateway.arguments import clean_arguments, shown_schema
from skillway.gateway.calls.call import Call, check_label
from skillway.gateway.calls.job_part import JobPart
from skillway.gateway.calls.plan import AcceptedCall, Plan
from skillway.gateway.capacity.admission import Admission
from skillway.gateway.capacity.turns import Turns
from skillway.gateway.dispatch import failures
from skillway.gateway.dispatch.attempts import Attempts
from skillway.gateway.dispatch.call_state import CallState
from skillway.gateway.dispatch.confirmation import Confirmation, require_as_shown
from skillway.gateway.dispatch.idempotency import (
    Idempotency,
    fingerprint,
    truthful_under,
    within_key,
)
from skillway.gateway.dispatch.job_port import JobPort
from skillway.gateway.dispatch.leases import Lease
from skillway.gateway.dispatch.next_attempt import is_final
from skillway.gateway.dispatch.policy import Policy
from skillway.gateway.dispatch.session_context import SessionContext
from skillway.gateway.routing.router import Router
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.jobs import MaybeStored
from skillway.gateway.telemetry.auditing import Auditor


@dataclass(frozen=True, slots=True)
class Pipeline:
    """Authorize, admit, claim the key, plan, validate, apply rules, confirm, attempt."""

    _access: Access
    _catalogue: Catalogue
    _router: Router
    _rate_limiter: RateLimiter
    _admission: Admission
    _turns: Turns
    _idempotency: Idempotency
    _context: SessionContext
    _policy: Policy
    _confirmation: Confirmation
    _auditor: Auditor
    _attempts: Attempts
    _jobs: JobPort
    _clock: Clock

    async def follow(self, state: CallState) -> Result:
        """Raises `Refusal` only if no handler has started."""
        call = state.call
        if call.job:
            return await self._follow_for_job(state, call.job)
        kind = self._admit(call)
        try:
            if scope := call.private_key:
                return await self._once(state, scope)
            return await self._perform(state, None)
        finally:
            self._admission.leave(call.skill, call.requester.identity.caller, kind)

    def abandon(self, state: CallState) -> None:
        """The caller has left. What is under way goes on, but nothing further starts."""
        state.abandoned = True
        if state.attempts:
            state.attempts.abandon()

    def result_so_far(self, state: CallState) -> Result:
        """The call's result, or what can truly be said of it if it has not ended."""
        call, loop, plan = state.call, state.attempts, state.plan
        if state.job_id:
            goes_on = failures.goes_on_as_job(call.skill, state.job_id)
            return Result(call.skill, state.span.trace_id, error=goes_on)
        late = state.abandoned or bool(loop and loop.out_of_time)
        result = failures.result_of(
            call, state.span.trace_id, state.outcomes(), late, self._router.may_reach_write
        )
        if not (result.error and plan):
            return result
        error = result.error
        if plan.contract.has_secrets and state.arguments_json:
            arguments = json_text.loads(state.arguments_json)
            message, details = plan.contract.secrets.scrubbed(
                [error.message, error.details], arguments
            )
            error = replace(error, message=message, details=details)
        return replace(result, error=error)

    def _admit(self, call: Call) -> Hashable:
        """Checks the call and takes a slot for it. Gives the kind with which it must leave."""
        identity, limits = call.requester.identity, self._access.limits
        self._authorize(call)
        json_text.check_size(call.arguments_json, limits)
        kind = call.skill, identity.caller, identity.user, call.batched
        self._admission.enter(call.skill, identity.caller, kind, limits.calls_in_flight)
        return kind

    async def _follow_for_job(self, state: CallState, job: JobPart) -> Result:
        """What has been sent is seen to its end first, whatever the rules or limits are by now."""
        call, state.earlier = state.call, job.earlier
        for sent in job.unresolved:
            if (contract := self._catalogue.contract(sent.skill, sent.version)) is None:
                return Result(call.skill, "", error=failures.outcome_unknown(call.skill))
            if (outcome := await self._attempts.resolve(call, sent, contract)).ran:
                state.earlier += (outcome,)
                state.plan, state.arguments_json = Plan.only(contract), call.arguments_json
        if is_final(state.earlier):
            return await self._conclude(state)
        try:
            kind = self._admit(call)
            try:
                return await self._perform(state, None)
            finally:
                self._admission.leave(call.skill, call.requester.identity.caller, kind)
        except Refusal:
            if state.earlier:
                return self.result_so_far(state)
            raise

    async def _once(self, state: CallState, scope: str) -> Result:
        """The key is claimed before planning, so a repeat gets its result whatever the route is."""
        call, keys = state.call, self._idempotency
        await call.requester.allowance.turn(len(call.arguments_json))
        # A version that has been retired since may have written under this key.
        known = self._catalogue.contracts_of(call.skill)
        if call.as_job or any(contract.durable for contract in known):
            state.job_id = await self._jobs.under_key(scope, fingerprint(call))
            if state.job_id:
                return self.result_so_far(state)
        elif self._catalogue.only_reads(call.skill) and all(c.effect == Effect.READ for c in known):
            return await self._read_once(state, scope)
        found, result = await keys.claim(call, scope, state.id, state.span.trace_id), None
        try:
            result = await self._under_key(state, found)
            return result
        finally:
            if isinstance(found, Lease) and state.job_id:
                keys.hand_over(found)
            elif isinstance(found, Lease):
                await keys.end(found, result, state.outcomes())

    async def _read_once(self, state: CallState, scope: str) -> Result:
        call, keys, result = state.call, self._idempotency, None
        claim = keys.start_claim(call, scope, state.id)
        try:
            found = await keys.claim_for_read(call, claim, state.span.trace_id)
            result = await self._under_key(state, found)
            return result
        finally:
            await keys.end_read(call, claim, result, state.outcomes())

    async def _under_key(self, state: CallState, found: Lease | Result | None) -> Result:
        if isinstance(found, Result):
            state.replayed = True
            if state.call.as_job:
                await self._submit(state, self._as_earlier(state, found), None, found)
            return found
        try:
            return await self._perform(state, found)
        except Refusal as refusal:
            raise (truthful_under(found, refusal) if found else refusal) from None

    async def _perform(self, state: CallState, lease: Lease | None) -> Result:
        call = state.call
        if self._turns.is_heavy(len(call.arguments_json), call.skill):
            await self._turns.take(len(call.arguments_json))
        plan = await self._router.plan(call, state.id)
        if parent := call.requester.identity.parent:
            rules.require_no_riskier(parent, plan.contract)
        plan = state.plan = _permitted(call, lease, plan)
        if not plan.versions:
            unknown = failures.outcome_unknown(call.skill)
            raise Refusal(unknown.code, unknown.stage, unknown.message)
        started, contract = self._clock.monotonic(), plan.contract
        try:
            accepted, needs = self._accept(state, plan)
        finally:
            self._turns.note(call.skill, self._clock.monotonic() - started)
        if contract.requires and call.written_by_model:
            await self._context.require(call.requester, contract)
        unconfirmed = contract.needs_confirmation(in_chat=call.unconfirmed_chat)
        # A job that is asked for waits by itself for any yes that it needs.
        if (needs or (unconfirmed and not call.approved)) and not call.as_job:
            raise await self._confirmation.hold(accepted, needs)
        if call.job and call.approved:
            require_as_shown(call.approved, contract, accepted.arguments_json)
        if call.as_job or (contract.durable and _needs_job(call)):
            await self._submit(state, accepted, lease)
            return self.result_so_far(state)
        if token := await self._policy.access_token(call.requester.identity, call.skill):
            accepted = structs.replace(accepted, access_token=token)
        renew, intent = partial(self._renew, call, lease), partial(self._intent, accepted, lease)
        loop = state.attempts = self._attempts.loop(accepted, renew, intent)
        if state.abandoned:
            loop.abandon()
        await loop.run()
        return await self._conclude(state)

    async def _conclude(self, state: CallState) -> Result:
        call, plan, result = state.call, state.plan, self.result_so_far(state)
        # The version that ran may have steps although the assigned one has none.
        if any(outcome.steps for outcome in state.outcomes()):
            await self._confirmation.settle_held_steps(call, state.outcomes())
        if plan and plan.contract.provides and not result.error and not call.purpose.is_trial:
            await self._context.provide(call.requester, plan.contract, result)
        return result

    async def _submit(
        self,
        state: CallState,
        accepted: AcceptedCall,
        lease: Lease | None,
        earlier: Result | None = None,
    ) -> None:
        if job := state.call.job:
            await job.note_sent(None, ())
        if state.abandoned:
            late = failures.timed_out(state.call.skill)
            raise Refusal(late.code, late.stage, late.message, retryable=True)
        # From here on, a caller whose time runs out must be told that there may be a job.
        state.job_id = state.id
        try:
            await self._jobs.submit(accepted, lease, earlier)
        except Refusal as refusal:
            if not isinstance(refusal, MaybeStored):
                state.job_id = None
                raise

    def _as_earlier(self, state: CallState, result: Result) -> AcceptedCall:
        call = state.call
        contract = self._catalogue.contract(call.skill, result.version or "")
        plan = Plan.only(contract or self._router.find(call.requester.identity, call.skill).stable)
        return AcceptedCall(state.id, call, state.span, state.started_at, plan, "{}")

    def _renew(self, call: Call, lease: Lease | None, plan: Plan, sent: bool) -> Plan:
        return _permitted(call, lease, self._router.renew(call, plan, sent=sent))

    async def _intent(self, accepted: AcceptedCall, lease: Lease | None, version: Contract) -> None:
        """Committed before anything but a read is sent, so that it outlives the gateway."""
        await self._auditor.catch_up()
        await accepted.call.requester.allowance.turn(len(accepted.arguments_json))
        if lease:
            await self._idempotency.begin(
                lease, version.effect, self._auditor.intent_row(accepted, version)
            )
        elif accepted.call.idempotency_key is None or accepted.call.job:
            await self._auditor.intent(accepted, version)
        else:
            # It went on without its key only because the skill had no version but reads.
            raise StoreDown(tried=False)

    def _authorize(self, call: Call) -> None:
        identity = call.requester.identity
        if not call.skill:
            message = "The call names no skill. A tool call needs a name and its arguments."
            raise Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, message)
        if identity.parent:
            rules.require_declared(identity.parent, call.skill)
        if call.skill not in identity.grants.skills:
            self._router.find(identity, call.skill, for_model=call.written_by_model)
        if call.idempotency_key is not None:
            check_label("An idempotency key", call.idempotency_key)
        # An approved call was counted when it was held, and a job when it was accepted.
        counted = call.approved or (call.job and call.job.is_root)
        limited = (identity.grants.rate_limits or identity.grants.user_rate_limits) and not counted
        if limited and call.purpose is Purpose.CALLER and call.skill in self._catalogue.snapshot:
            self._rate_limiter.count(identity, call.skill)

    def _accept(self, state: CallState, plan: Plan) -> tuple[AcceptedCall, NeedsApproval | None]:
        call, contract, limits = state.call, plan.contract, self._access.limits
        if call.cleaned and call.cleaned[0] is contract:
            arguments = json_text.parse_arguments(text := call.cleaned[1], limits)
        elif call.written_by_model:
            now = datetime.fromtimestamp(self._clock.time(), call.requester.time_zone)
            arguments, text = clean_arguments(call.arguments_json, contract, limits, now)
        else:
            arguments = json_text.parse_arguments(text := call.arguments_json, limits)
        state.arguments_json = text
        try:
            contract.check_input(arguments)
        except Refusal as refusal:
            if plan.stands_in_for and not plan.stands_in_for.input_problems(arguments):
                raise _needs_drained_version(contract, plan.stands_in_for) from None
            # The version that was shown may have been withdrawn since.
            if call.requester.session or call.written_by_model:
                schema = shown_schema(contract) if call.written_by_model else contract.input_schema
                details = {**(refusal.failure.details or {}), "input_schema": schema}
                refusal.failure = replace(refusal.failure, details=details)
            raise
        needs = self._policy.check(call, contract, arguments)
        accepted = state.id, call, state.span, state.started_at, plan, text
        return AcceptedCall(*accepted, earlier=state.earlier), needs


def _needs_job(call: Call) -> bool:
    """For a durable skill. A rollout's trial has no owner, so it runs as a plain workflow."""
    return not (call.job and call.job.is_root) and not call.purpose.is_trial


def _permitted(call: Call, lease: Lease | None, plan: Plan) -> Plan:
    """A workflow may be retried, so none of its steps may be riskier than it is."""
    if parent := call.requester.identity.parent:
        allowed = (c for c in plan.versions if not riskier(c.effect, parent.chain[-1].effect))
        plan = structs.replace(plan, versions=tuple(allowed))
    # A durable version runs only as a job of its own, and such a job on no other version.
    if any(contract.durable != plan.contract.durable for contract in plan.versions):
        alike = (c for c in plan.versions if c.durable == plan.contract.durable)
        plan = structs.replace(plan, versions=tuple(alike))
    holder_started = lease.earlier if lease else None
    return within_key(plan, call.job.started if call.job else holder_started)


def _needs_drained_version(stand_in: Contract, drained: Contract) -> Refusal:
    return Refusal(
        Code.UNAVAILABLE,
        Stage.ROUTE,
        f"{drained} has no instance right now, and {stand_in.version}, which stands in for it, "
        "does not take these arguments.",
        advice=TRY_AGAIN,
        retryable=True,
    )
