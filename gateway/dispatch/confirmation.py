"""Holds a call that needs a person's yes."""

import contextlib
import secrets
import time

from skillway.contracts import json_text
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.result import Result
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.calls.call import CallState, Plan
from skillway.gateway.dispatch.idempotency import fingerprint
from skillway.gateway.store.approvals import HeldCall, HeldCalls
from skillway.gateway.store.database import StoreDown
from skillway.gateway.telemetry.auditing import shown_arguments
from skillway.gateway.upstream.balancer import Balancer

HOLD_SECONDS = 15 * 60
MOST_HELD = 1000


class Confirmation:
    def __init__(self, held_calls: HeldCalls, catalogue: Catalogue, balancer: Balancer) -> None:
        self._held_calls = held_calls
        self._catalogue = catalogue
        self._balancer = balancer

    async def hold(self, state: CallState, plan: Plan) -> Refusal:
        call, now = state.call, time.time()
        identity = call.requester.identity
        fitting = (c for c in plan.fallbacks if not c.input_problems(state.arguments))
        contract = next(filter(self._balancer.healthy, (plan.contract, *fitting)), plan.contract)
        held = HeldCall(
            id=secrets.token_hex(12),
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
            asked_version=identity.parent.depends_on[call.skill]
            if identity.parent
            else call.version,
            arguments_json=state.arguments_json or "{}",
            shown_json=shown_arguments(self._catalogue, state, valid=True),
            idempotency_key=call.idempotency_key,
            fingerprint=fingerprint(call) if call.idempotency_key else None,
            traceparent=state.span.traceparent,
            drawn_at=plan.draw.revision if contract is plan.contract else None,
        )
        if await self._held_calls.count(identity.caller) >= MOST_HELD:
            message = f"{identity.caller} has {MOST_HELD:,} calls waiting for a yes. Answer some."
            return Refusal(Code.OVERLOADED, Stage.CONFIRM, message, retryable=True)
        await self._held_calls.add(held)
        if identity.parent:
            identity.parent.held.append(held.id)
        return Refusal(
            Code.APPROVAL_REQUIRED,
            Stage.CONFIRM,
            f"{contract.name} has not run: it waits for a person's yes. Do not call it again.",
            details={"arguments": json_text.loads(held.shown_json), "expires_at": held.expires_at},
            approval_id=held.id,
        )

    async def close_workflow(self, state: CallState, result: Result) -> None:
        """A yes to a step of a workflow that failed would run it after the rest was undone."""
        if result.error:
            for approval_id in state.held:
                with contextlib.suppress(StoreDown):
                    await self._held_calls.take(approval_id)
        elif parent := state.call.requester.identity.parent:
            parent.held.extend(state.held)
