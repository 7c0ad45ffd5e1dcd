"""The steps that every call takes, whichever front it came through."""

from dataclasses import dataclass, replace
from datetime import datetime

from msgspec import structs

from skillway.contracts import json_text
from skillway.contracts.contract import Contract, Effect, riskier
from skillway.contracts.errors import Code, Failure, Refusal, Stage
from skillway.contracts.result import Result
from skillway.contracts.secrets import scrubbed
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access import rules
from skillway.gateway.access.access import Access
from skillway.gateway.access.rate_limits import RateLimiter
from skillway.gateway.arguments import clean_arguments
from skillway.gateway.calls.call import Call, CallState, Plan, check_label
from skillway.gateway.dispatch.admission import Admission
from skillway.gateway.dispatch.attempts import Attempts
from skillway.gateway.dispatch.confirmation import Confirmation
from skillway.gateway.dispatch.idempotency import Idempotency
from skillway.gateway.dispatch.session_context import SessionContext
from skillway.gateway.routing.router import Router
from skillway.gateway.telemetry.auditing import Auditor


@dataclass(frozen=True, slots=True)
class Pipeline:
    access: Access
    catalogue: Catalogue
    router: Router
    rate_limiter: RateLimiter
    admission: Admission
    idempotency: Idempotency
    context: SessionContext
    confirmation: Confirmation
    auditor: Auditor
    attempts: Attempts

    async def follow(self, state: CallState) -> Result:
        call = state.call
        self._authorize(call)
        json_text.check_size(call.arguments_json, self.access.limits)
        self.admission.enter(call.skill, self.access.limits.calls_in_flight)
        try:
            if call.idempotency_key is None:
                return await self._perform(state)
            # Before planning, so that a repeat gets its result whatever became of the route.
            return await self.idempotency.once(state, self.only_reads(call), self._perform)
        finally:
            self.admission.leave(call.skill)

    async def _perform(self, state: CallState) -> Result:
        call = state.call
        plan = state.plan = _within_parent(call, await self.router.plan(call))
        contract = plan.contract
        self._accept_arguments(state, contract)
        if contract.requires and call.written_by_model:
            await self.context.require(call.requester, contract)
        if not call.approved and contract.needs_confirmation(in_chat=call.unconfirmed_chat):
            raise await self.confirmation.hold(state, plan)
        if any(version.effect != Effect.READ for version in (contract, *plan.fallbacks)):
            await self.auditor.intent(state)
        result = await self.attempts.run(state, plan)
        if state.held:
            await self.confirmation.close_workflow(state, result)
        if result.error and contract.has_secrets:
            return replace(result, error=_without_secrets(result.error, state, contract))
        if contract.provides and not result.error:
            await self.context.provide(call.requester, contract, result)
        return result

    def only_reads(self, call: Call) -> bool:
        view = self.catalogue.snapshot.get(call.skill)
        return view is not None and view.only_reads

    def _authorize(self, call: Call) -> None:
        identity = call.requester.identity
        if not call.skill:
            message = "The call names no skill. A tool call needs a name and its arguments."
            raise Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, message)
        if identity.parent:
            rules.require_declared(identity.parent, call.skill)
        if call.skill not in identity.grants.skills:
            self.router.find(identity, call.skill, for_model=call.written_by_model)
        if call.idempotency_key is not None:
            check_label("An idempotency key", call.idempotency_key)
        # An approved call was counted when it was held.
        limited = identity.grants.rate_limits and not call.approved
        if limited and call.skill in self.catalogue.snapshot:
            self.rate_limiter.count(identity, call.skill)

    def _accept_arguments(self, state: CallState, contract: Contract) -> None:
        call, limits = state.call, self.access.limits
        if call.written_by_model:
            now = datetime.now(call.requester.time_zone)
            arguments, text = clean_arguments(call.arguments_json, contract, limits, now)
        else:
            arguments = json_text.parse_arguments(text := call.arguments_json, limits)
        state.arguments, state.arguments_json = arguments, text
        try:
            contract.check_input(arguments)
        except Refusal as refusal:
            # The version that was shown may have been withdrawn since.
            if call.requester.session or call.written_by_model:
                details = {**(refusal.failure.details or {}), "input_schema": contract.input_schema}
                refusal.failure = replace(refusal.failure, details=details)
            raise


def _within_parent(call: Call, plan: Plan) -> Plan:
    parent = call.requester.identity.parent
    if parent is None:
        return plan
    rules.require_no_riskier(parent, plan.contract)
    allowed = (c for c in plan.fallbacks if not riskier(c.effect, parent.chain[-1].effect))
    return structs.replace(plan, fallbacks=tuple(allowed))


def _without_secrets(error: Failure, state: CallState, contract: Contract) -> Failure:
    message, details = scrubbed(
        [error.message, error.details], state.arguments, contract.input_schema
    )
    return replace(error, message=message, details=details)
