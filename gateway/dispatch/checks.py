"""The checks that a call must pass before it may be sent. No I/O."""

from dataclasses import dataclass, replace
from datetime import datetime

from skillway.clock import Clock
from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.errors import TRY_AGAIN, Code, Refusal, Stage
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access import rules
from skillway.gateway.access.access import Access
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.access.rate_limits import RateLimiter
from skillway.gateway.access.rule_set import NeedsApproval
from skillway.gateway.arguments import clean_arguments, shown_schema
from skillway.gateway.calls.call import Call, check_label
from skillway.gateway.calls.plan import AcceptedCall, Plan
from skillway.gateway.dispatch.call_state import CallState
from skillway.gateway.dispatch.policy import Policy
from skillway.gateway.routing.router import Router


@dataclass(frozen=True, slots=True)
class CallChecks:
    """Checks a call's caller and arguments. Its methods raise `Refusal`."""

    _access: Access
    _catalogue: Catalogue
    _router: Router
    _rate_limiter: RateLimiter
    _policy: Policy
    _clock: Clock

    def authorize(self, call: Call) -> None:
        """Checks that the caller may call the skill, and counts the call against its rate limit."""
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

    def accept(self, state: CallState, plan: Plan) -> tuple[AcceptedCall, NeedsApproval | None]:
        """Validates the arguments and applies the rules, which may ask for an approval."""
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
            # Send the schema, since the caller may have been shown a version that is now gone.
            if call.requester.session or call.written_by_model:
                schema = shown_schema(contract) if call.written_by_model else contract.input_schema
                details = {**(refusal.failure.details or {}), "input_schema": schema}
                refusal.failure = replace(refusal.failure, details=details)
            raise
        needs = self._policy.check(call, contract, arguments)
        accepted = state.id, call, state.span, state.started_at, plan, text
        return AcceptedCall(*accepted, earlier=state.earlier), needs


def _needs_drained_version(stand_in: Contract, drained: Contract) -> Refusal:
    return Refusal(
        Code.UNAVAILABLE,
        Stage.ROUTE,
        f"{drained} has no instance right now, and {stand_in.version}, which stands in for it, "
        "does not take these arguments.",
        advice=TRY_AGAIN,
        retryable=True,
    )
