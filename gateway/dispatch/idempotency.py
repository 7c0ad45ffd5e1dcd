"""A call with an idempotency key runs at most once, whichever gateway gets it.

A key is used up by a result that its caller was not told to retry. After a retryable failure it is
given back, but remembers whether an idempotent version had started, so that the repeat never goes
to a write.
"""

import hashlib
from dataclasses import dataclass, replace

from msgspec import structs

from skillway.contracts import documents, json_text
from skillway.contracts.contract import Effect, riskiest
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.result import Result
from skillway.gateway.calls.call import Call
from skillway.gateway.calls.outcome import AttemptOutcome, started_effect
from skillway.gateway.calls.plan import Plan
from skillway.gateway.dispatch import failures
from skillway.gateway.dispatch.leases import Lease, Leases, still_running
from skillway.gateway.dispatch.next_attempt import safe_after
from skillway.gateway.store.audit import AuditRow
from skillway.gateway.store.idempotency import EarlierCall


def fingerprint(call: Call) -> str:
    """The same for the same arguments, however they are spaced or ordered."""
    if call.approved and call.approved.fingerprint:
        return call.approved.fingerprint
    try:
        text = json_text.canonical(json_text.loads_exactly(call.arguments_json))
    except (ValueError, RecursionError):
        text = call.arguments_json.encode(errors="replace")
    return hashlib.sha256(text).hexdigest()


@dataclass(frozen=True, slots=True)
class Idempotency:
    _leases: Leases

    async def claim(self, call: Call, scope: str, call_id: str, trace_id: str) -> Lease | Result:
        """The key, or the answer that an earlier call with it has left."""
        own = fingerprint(call)
        found = await self._leases.take(scope, own, call_id)
        return found if isinstance(found, Lease) else _repeat(call.skill, trace_id, found, own)

    async def begin(self, lease: Lease, effect: str, intent: AuditRow) -> None:
        await self._leases.begin(lease, effect, intent)

    async def end(
        self, lease: Lease, result: Result | None, outcomes: tuple[AttemptOutcome, ...]
    ) -> None:
        """`result` is None if the call was refused, or broke off."""
        started = riskiest((lease.earlier, started_effect(outcomes)))
        ran = any(outcome.ran for outcome in outcomes)
        if result and ran and not (result.error and result.error.retryable):
            await self._leases.complete(lease, documents.encode("result", result))
        elif result or started_effect(outcomes) is Effect.READ:
            await self._leases.release(lease, started)
        else:
            self._leases.drop(lease)


def within_key(plan: Plan, lease: Lease | None) -> Plan:
    """The plan without the versions that what has started under the key rules out."""
    if lease is None or lease.earlier is Effect.READ:
        return plan
    return structs.replace(plan, versions=safe_after(lease.earlier, plan.versions))


def truthful_under(lease: Lease, refusal: Refusal) -> Refusal:
    """A refusal must not say that nothing was done if an earlier call with the key started."""
    if lease.earlier is not Effect.READ and refusal.failure.code is not Code.OUTCOME_UNKNOWN:
        message = f"{refusal.cause} An earlier call with this key may have taken effect."
        refusal.failure = replace(refusal.failure, message=message)
    return refusal


def _repeat(skill: str, trace_id: str, earlier: EarlierCall, own_fingerprint: str) -> Result:
    if earlier.fingerprint != own_fingerprint:
        message = f"This idempotency key was used for {skill} with other arguments. Use a new key."
        raise Refusal(Code.IDEMPOTENCY_CONFLICT, Stage.EXECUTE, message)
    if earlier.result is not None:
        result: Result = documents.decode("result", earlier.result, Result)
        return result
    if earlier.running:
        raise still_running()
    return Result(skill, trace_id, error=failures.outcome_unknown(skill))
