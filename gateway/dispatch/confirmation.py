"""Holds a call that needs a person's yes."""

import contextlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from skillway.clock import Clock
from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Failure, Refusal, Stage
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.access.rule_set import NeedsApproval
from skillway.gateway.calls.call import Call
from skillway.gateway.calls.outcome import AttemptOutcome, Ending
from skillway.gateway.calls.plan import AcceptedCall
from skillway.gateway.dispatch.approvers import waited_for
from skillway.gateway.dispatch.idempotency import fingerprint
from skillway.gateway.dispatch.kept_tokens import KeptTokens
from skillway.gateway.dispatch.policy import Policy
from skillway.gateway.store.approvals import HeldCalls
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.held_call import HeldCall
from skillway.gateway.telemetry.auditing import shown_arguments
from skillway.gateway.upstream.balancer import Balancer

HOLD_SECONDS = 15 * 60
MOST_HELD = 1000
_WORKFLOW_FAILED = "The workflow that made this call failed."


@dataclass(frozen=True, slots=True)
class Confirmation:
    """Stores held calls, and decides when a workflow's held steps can be answered."""

    _held_calls: HeldCalls
    _catalogue: Catalogue
    _balancer: Balancer
    _policy: Policy
    _tokens: KeptTokens
    _clock: Clock

    async def hold(self, accepted: AcceptedCall, needs: NeedsApproval | None) -> Refusal:
        """Stores the call, and returns its refusal. Without `needs`, the asker may approve it."""
        call, plan, now = accepted.call, accepted.plan, self._clock.time()
        identity = call.requester.identity
        if call.purpose.is_trial:
            message = f"{call.skill} needs a person's yes, which a copy cannot get."
            return Refusal(Code.FORBIDDEN, Stage.CONFIRM, message)
        fitting = (
            c
            for c in plan.versions
            if c is plan.contract
            or self._policy.may_run_on(call, c, accepted.arguments_json, needs)
        )
        contract = next(filter(self._balancer.healthy, fitting), plan.contract)
        held = HeldCall(
            id=secrets.token_hex(12),
            created_at=now,
            expires_at=now + (needs.within if needs else HOLD_SECONDS),
            caller=identity.caller,
            user=identity.user,
            # All roles are kept, since a rule that is added during the wait may name any of them.
            roles=identity.roles,
            session=call.requester.session,
            origin=call.origin,
            skill=contract.name,
            version=contract.version,
            digest=contract.digest,
            asked_version=call.asked_version,
            arguments_json=accepted.arguments_json,
            shown_json=shown_arguments(self._catalogue, accepted, valid=True),
            idempotency_key=call.idempotency_key,
            fingerprint=fingerprint(call) if call.idempotency_key else None,
            traceparent=accepted.span.traceparent,
            drawn_at=plan.draw.revision if contract is plan.contract else None,
            claims_json=json_text.dumps(identity.claims.all),
            defaults_json=_defaults(contract, accepted.arguments_json),
            nested=identity.parent is not None,
            compensation=call.purpose is Purpose.COMPENSATION,
            by=needs.by if needs else (),
            repeat_key=_repeat_key(accepted, needs),
            job_id=call.job.job_id if call.job else None,
        )
        # The limit applies to each verified user, since many users may share one client.
        user = identity.user if identity.verified else None
        # The held calls of jobs are bounded by the limit on jobs.
        if not call.job and await self._held_calls.count(identity.caller, user) >= MOST_HELD:
            message = (
                f"{user or identity.caller} has {MOST_HELD:,} calls waiting for a yes. Answer some."
            )
            return Refusal(Code.OVERLOADED, Stage.CONFIRM, message, retryable=True)
        held = await self._held_calls.add(held, answerable=bool(call.job or not identity.parent))
        if identity.token and not call.job and self._policy.needs_token(call.skill):
            self._tokens[held.id] = identity.token
        return _held(held)

    async def settle_held_steps(self, call: Call, outcomes: Sequence[AttemptOutcome]) -> None:
        """Opens or voids the approvals of the steps that a workflow has left held.

        A held step can be answered only once its outermost workflow has succeeded, because an
        earlier yes could run it while the other steps are being undone. A held compensation can be
        answered once its own workflow has failed, unless a later attempt did the work again.
        """
        for outcome in outcomes:
            succeeded = outcome.ending is Ending.SUCCEEDED
            if succeeded and call.requester.identity.parent:
                continue
            for step in (step for step in outcome.steps if step.held):
                keep = succeeded or (step.compensation and outcome is outcomes[-1])
                with contextlib.suppress(StoreDown):
                    await settle_held(self._held_calls, step.held, answerable=keep)


async def settle_held(held_calls: HeldCalls, ids: Sequence[str], *, answerable: bool) -> None:
    """Lets a workflow's held calls be answered, or else voids them. Raises `StoreDown`."""
    if answerable:
        await held_calls.make_answerable(ids)
    else:
        for approval_id in ids:
            await held_calls.make_void(approval_id, _WORKFLOW_FAILED)


def asker_may_confirm(failure: Failure | None) -> str | None:
    """The id of the approval, if the call is held and its asker's own yes will do."""
    return failure.approval_id if failure and "approvers" not in (failure.details or {}) else None


def require_as_shown(held: HeldCall, contract: Contract, arguments_json: str) -> None:
    """Refuses a job that has moved to a version with other defaults than the approver saw."""
    if contract.digest != held.digest and _defaults(contract, arguments_json) != held.defaults_json:
        message = f"{contract} has other defaults than the version that was approved. Ask again."
        raise Refusal(Code.CONFLICT, Stage.CONFIRM, message)


def _defaults(contract: Contract, arguments_json: str) -> str:
    """The defaults of the omitted arguments, which an approver must see too."""
    sent, fields = json_text.loads(arguments_json), contract.input_schema.get("properties", {})
    defaults = {
        name: field["default"]
        for name, field in fields.items()
        if name not in sent and isinstance(field, dict) and field.get("default") is not None
    }
    return json_text.dumps(contract.secrets.masked(defaults))


def _repeat_key(accepted: AcceptedCall, needs: NeedsApproval | None) -> str | None:
    """The key by which repeats of a call share one approval, so that a person is asked once.

    A model sends no idempotency key, so its repeats are recognized by their arguments.
    """
    call, by = accepted.call, repr(needs and needs.by)
    if call.job:
        return call.job.call_id
    if call.private_key:
        return call.requester.private_key("/held", by, call.private_key, fingerprint(call))
    if needs and call.written_by_model:
        cleaned = json_text.canonical(json_text.loads_exactly(accepted.arguments_json)).decode()
        return call.requester.private_key("/held", by, call.skill, cleaned)
    return None


def _held(held: HeldCall) -> Refusal:
    details = {"arguments": json_text.loads(held.shown_json), "expires_at": held.expires_at}
    if held.by:
        details["approvers"] = [list(group) for group in held.by]
    if held.approved:
        said = "has been approved, and is about to run"
    elif held.nested and not (held.compensation or held.job_id):
        said = f"has not run. It needs {waited_for(held)}, asked for only if its workflow succeeds"
    elif held.by:
        said = (
            f"has not run: it waits for {waited_for(held)}, and then runs by itself. "
            "The asker's own yes does not count"
        )
    else:
        said = "has not run: it waits for a person's yes"
    message = f"{held.skill} {said}. Do not call it again."
    return Refusal(
        Code.APPROVAL_REQUIRED, Stage.CONFIRM, message, details=details, approval_id=held.id
    )
