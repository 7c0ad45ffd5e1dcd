"""The steps that every call takes, whichever front it came through."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

from msgspec import structs

from skillway.clock import Clock
from skillway.contracts import json_text
from skillway.contracts.contract import Contract, Effect, riskier
from skillway.contracts.errors import Refusal
from skillway.contracts.result import Result
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access import rules
from skillway.gateway.access.access import Access
from skillway.gateway.calls.call import Call
from skillway.gateway.calls.job_part import JobPart
from skillway.gateway.calls.plan import AcceptedCall, Plan
from skillway.gateway.capacity.admission import Admission
from skillway.gateway.capacity.turns import Turns
from skillway.gateway.dispatch import failures
from skillway.gateway.dispatch.attempts import Attempts
from skillway.gateway.dispatch.call_state import CallState
from skillway.gateway.dispatch.checks import CallChecks
from skillway.gateway.dispatch.confirmation import Confirmation, require_as_shown
from skillway.gateway.dispatch.following import Follower
from skillway.gateway.dispatch.idempotency import (
    Idempotency,
    fingerprint,
    warn_of_earlier_call,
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
    _checks: CallChecks
    _admission: Admission
    _turns: Turns
    _idempotency: Idempotency
    _context: SessionContext
    _policy: Policy
    _confirmation: Confirmation
    _auditor: Auditor
    _attempts: Attempts
    _follower: Follower
    _jobs: JobPort
    _clock: Clock

    async def run(self, state: CallState) -> Result:
        """Takes the call to its result. Raises `Refusal` only if no handler has started."""
        call = state.call
        if call.job:
            return await self._run_for_job(state, call.job)
        kind = self._admit(call)
        try:
            if scope := call.private_key:
                return await self._run_keyed(state, scope)
            return await self._perform(state, None)
        finally:
            self._admission.leave(call.skill, call.requester.identity.caller, kind)

    def abandon(self, state: CallState) -> None:
        """The caller has left. What is under way goes on, but nothing further starts."""
        state.abandoned = True
        if state.attempts:
            state.attempts.abandon()

    def result_so_far(self, state: CallState) -> Result:
        """The call's result, or what is known so far if the call has not ended."""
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
        """Authorizes the call and takes a slot. Returns the `kind` for `Admission.leave`."""
        identity, limits = call.requester.identity, self._access.limits
        self._checks.authorize(call)
        json_text.check_size(call.arguments_json, limits)
        kind = call.skill, identity.caller, identity.user, call.batched
        self._admission.enter(call.skill, identity.caller, kind, limits.calls_in_flight)
        return kind

    async def _run_for_job(self, state: CallState, job: JobPart) -> Result:
        """Resolves the stored attempts before any check, since they may already have run."""
        call, state.earlier = state.call, job.earlier
        for sent in job.unresolved:
            if (contract := self._catalogue.contract(sent.skill, sent.version)) is None:
                return Result(call.skill, "", error=failures.outcome_unknown(call.skill))
            if (outcome := await self._follower.resolve(sent, contract, call.requester)).ran:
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

    async def _run_keyed(self, state: CallState, scope: str) -> Result:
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
            return await self._run_keyed_read(state, scope)
        found, result = await keys.claim(call, scope, state.id, state.span.trace_id), None
        try:
            result = await self._under_key(state, found)
            return result
        finally:
            if isinstance(found, Lease) and state.job_id:
                keys.hand_over(found)
            elif isinstance(found, Lease):
                await keys.end(found, result, state.outcomes())

    async def _run_keyed_read(self, state: CallState, scope: str) -> Result:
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
                await self._submit(state, self._as_repeat(state, found), None, found)
            return found
        try:
            return await self._perform(state, found)
        except Refusal as refusal:
            raise (warn_of_earlier_call(found, refusal) if found else refusal) from None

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
            accepted, needs = self._checks.accept(state, plan)
        finally:
            self._turns.note(call.skill, self._clock.monotonic() - started)
        if contract.requires and call.written_by_model:
            await self._context.require(call.requester, contract)
        unconfirmed = contract.needs_confirmation(in_chat=call.unconfirmed_chat)
        # A call that asks for a job is held later, by that job.
        if (needs or (unconfirmed and not call.approved)) and not call.as_job:
            raise await self._confirmation.hold(accepted, needs)
        if call.job and call.approved:
            require_as_shown(call.approved, contract, accepted.arguments_json)
        if call.as_job or (contract.durable and _needs_job(call)):
            await self._submit(state, accepted, lease)
            return self.result_so_far(state)
        if token := await self._policy.access_token(call.requester.identity, call.skill):
            accepted = structs.replace(accepted, access_token=token)
        renew, intent = (
            partial(self._renew, call, lease),
            partial(self._record_intent, accepted, lease),
        )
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
        """Hands the call over to a new job. `earlier` is the result of a repeated call."""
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

    def _as_repeat(self, state: CallState, result: Result) -> AcceptedCall:
        call = state.call
        contract = self._catalogue.contract(call.skill, result.version or "")
        plan = Plan.only(contract or self._router.find(call.requester.identity, call.skill).stable)
        return AcceptedCall(state.id, call, state.span, state.started_at, plan, "{}")

    def _renew(self, call: Call, lease: Lease | None, plan: Plan, sent: bool) -> Plan:
        return _permitted(call, lease, self._router.renew(call, plan, sent=sent))

    async def _record_intent(
        self, accepted: AcceptedCall, lease: Lease | None, version: Contract
    ) -> None:
        """Commits that `version` is about to run, so that this is known if the gateway dies."""
        await self._auditor.catch_up()
        await accepted.call.requester.allowance.turn(len(accepted.arguments_json))
        if lease:
            await self._idempotency.begin(
                lease, version.effect, self._auditor.intent_row(accepted, version)
            )
        elif accepted.call.idempotency_key is None or accepted.call.job:
            await self._auditor.intent(accepted, version)
        else:
            # The call has no lease because the skill had only reads. A riskier version needs one.
            raise StoreDown(tried=False)


def _needs_job(call: Call) -> bool:
    """Whether a durable skill's call must become a job. A rollout's trial runs without one."""
    return not (call.job and call.job.is_root) and not call.purpose.is_trial


def _permitted(call: Call, lease: Lease | None, plan: Plan) -> Plan:
    """The plan without the versions that this call must not fall back to."""
    # A workflow may be retried, so none of its steps may be riskier than the workflow.
    if parent := call.requester.identity.parent:
        allowed = (c for c in plan.versions if not riskier(c.effect, parent.chain[-1].effect))
        plan = structs.replace(plan, versions=tuple(allowed))
    # A call never moves between a durable version and one that is not.
    if any(contract.durable != plan.contract.durable for contract in plan.versions):
        alike = (c for c in plan.versions if c.durable == plan.contract.durable)
        plan = structs.replace(plan, versions=tuple(alike))
    holder_started = lease.earlier if lease else None
    return within_key(plan, call.job.started if call.job else holder_started)
