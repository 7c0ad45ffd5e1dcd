"""Holds a call that needs a person's yes."""

import contextlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from skillway.clock import Clock
from skillway.contracts import json_text
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access import rules
from skillway.gateway.calls.call import Call
from skillway.gateway.calls.outcome import AttemptOutcome, Ending
from skillway.gateway.calls.plan import AcceptedCall, accepts
from skillway.gateway.dispatch.idempotency import fingerprint
from skillway.gateway.store.approvals import HeldCall, HeldCalls
from skillway.gateway.store.database import StoreDown
from skillway.gateway.telemetry.auditing import shown_arguments
from skillway.gateway.upstream.balancer import Balancer

HOLD_SECONDS = 15 * 60
MOST_HELD = 1000


@dataclass(frozen=True, slots=True)
class Confirmation:
    _held_calls: HeldCalls
    _catalogue: Catalogue
    _balancer: Balancer
    _clock: Clock

    async def hold(self, accepted: AcceptedCall) -> Refusal:
        call, plan, now = accepted.call, accepted.plan, self._clock.time()
        identity = call.requester.identity
        if call.purpose.is_trial:
            return rules.forbidden(f"{call.skill} needs a person's yes, which a copy cannot get.")
        fitting = (
            c for c in plan.versions if c is plan.contract or accepts(c, accepted.arguments_json)
        )
        contract = next(filter(self._balancer.healthy, fitting), plan.contract)
        own = fingerprint(call) if call.idempotency_key else None
        # Repeats under a key share an id, so that a person is asked once.
        repeatable = own and call.requester.private_key("/held", call.private_key or "", own)
        held = HeldCall(
            id=repeatable[:24] if repeatable else secrets.token_hex(12),
            created_at=now,
            expires_at=now + HOLD_SECONDS,
            caller=identity.caller,
            user=identity.user,
            roles=identity.grants.roles,
            session=call.requester.session,
            origin=call.origin,
            skill=contract.name,
            version=contract.version,
            digest=contract.digest,
            asked_version=call.asked_version,
            arguments_json=accepted.arguments_json,
            shown_json=shown_arguments(self._catalogue, accepted, valid=True),
            idempotency_key=call.idempotency_key,
            fingerprint=own,
            traceparent=accepted.span.traceparent,
            drawn_at=plan.draw.revision if contract is plan.contract else None,
        )
        if await self._held_calls.count(identity.caller) >= MOST_HELD:
            message = f"{identity.caller} has {MOST_HELD:,} calls waiting for a yes. Answer some."
            return Refusal(Code.OVERLOADED, Stage.CONFIRM, message, retryable=True)
        held = await self._held_calls.add(held, answerable=identity.parent is None)
        return Refusal(
            Code.APPROVAL_REQUIRED,
            Stage.CONFIRM,
            f"{contract.name} has not run: it waits for a person's yes. Do not call it again.",
            details={"arguments": json_text.loads(held.shown_json), "expires_at": held.expires_at},
            approval_id=held.id,
        )

    async def settle_held_steps(self, call: Call, outcomes: Sequence[AttemptOutcome]) -> None:
        """A held step can be answered only once its outermost workflow has succeeded.

        An earlier yes could run it while the other steps are being undone.
        """
        for outcome in outcomes:
            held = [approval_id for step in outcome.steps for approval_id in step.held]
            with contextlib.suppress(StoreDown):
                if outcome.ending is not Ending.SUCCEEDED:
                    for approval_id in held:
                        await self._held_calls.take(approval_id)
                elif held and call.requester.identity.parent is None:
                    await self._held_calls.make_answerable(held)
