"""A call with an idempotency key runs at most once, whichever gateway gets it.

The call claims its key in the store before it is routed, and a repeat gets the stored result. Any
result but a retryable failure uses the key up. After a retryable failure the key is freed, but its
row still says whether an idempotent version had started, so that the repeat never goes to a write.
"""

import asyncio
import contextlib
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
from skillway.gateway.capacity.allowance import COPIES
from skillway.gateway.dispatch import failures
from skillway.gateway.dispatch.leases import Lease, Leases, still_running
from skillway.gateway.dispatch.next_attempt import safe_after
from skillway.gateway.store.audit_rows import AuditRow
from skillway.gateway.store.briefly import BRIEF_SECONDS, briefly
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.idempotency import EarlierCall
from skillway.tasks import Tasks

_ROOM_SECONDS = 10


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
class ReadClaim:
    """The claim of a key for a skill that only reads. The store may not have committed it yet."""

    scope: str
    fingerprint: str
    owner: str
    taking: asyncio.Task[Lease | EarlierCall]


@dataclass(frozen=True, slots=True)
class Idempotency:
    """Claims and settles the idempotency keys of calls."""

    _leases: Leases
    _tasks: Tasks

    async def claim(self, call: Call, scope: str, call_id: str, trace_id: str) -> Lease | Result:
        """A lease on the key, or the result of an earlier call with that key."""
        own = fingerprint(call)
        found = await self._leases.take(scope, own, call_id)
        if isinstance(found, EarlierCall) and (size := _reserve_or_size(call, found)):
            # Free the result while this call waits for memory, and read it again afterwards.
            del found
            if not await call.requester.allowance.take_for_result(size, _ROOM_SECONDS):
                raise _no_room(call)
            found = await self._leases.take(scope, own, call_id)
        return found if isinstance(found, Lease) else _repeat(call, trace_id, found, own)

    def start_claim(self, call: Call, scope: str, call_id: str) -> ReadClaim:
        own = fingerprint(call)
        return ReadClaim(
            scope, own, call_id, self._tasks.start(self._leases.take(scope, own, call_id))
        )

    async def claim_for_read(
        self, call: Call, claim: ReadClaim, trace_id: str
    ) -> Lease | Result | None:
        """None if the store is down, or slow to take the key. The read then goes on without it."""
        found: Lease | EarlierCall | None = None
        await asyncio.wait([claim.taking], timeout=BRIEF_SECONDS)
        with contextlib.suppress(StoreDown):
            if claim.taking.done():
                found = claim.taking.result()
            else:
                peeking = self._leases.peek(claim.scope, claim.fingerprint, claim.owner)
                found = await briefly(self._tasks, peeking)
                # The earlier read may have ended, with its result still on its way to the store.
                if found and found.running and found.fingerprint == claim.fingerprint:
                    found = None
        if isinstance(found, EarlierCall):
            if _reserve_or_size(call, found):
                raise _no_room(call)
            return _repeat(call, trace_id, found, claim.fingerprint)
        return found

    async def end_read(
        self,
        call: Call,
        claim: ReadClaim,
        result: Result | None,
        outcomes: tuple[AttemptOutcome, ...],
    ) -> None:
        """Stores the result once the claim is committed, without waiting for a slow claim."""

        async def end() -> None:
            if isinstance(lease := await claim.taking, Lease):
                await self.end(lease, result, outcomes)

        call.requester.allowance.hold_for(ending := self._tasks.start(end()))
        if claim.taking.done():
            await asyncio.wait([ending], timeout=BRIEF_SECONDS)

    def hand_over(self, lease: Lease) -> None:
        """Leaves the key to the call's job. If the job was never stored, the lease lapses."""
        self._leases.drop(lease)

    async def begin(self, lease: Lease, effect: str, intent: AuditRow) -> None:
        await self._leases.begin(lease, effect, intent)

    async def end(
        self, lease: Lease, result: Result | None, outcomes: tuple[AttemptOutcome, ...]
    ) -> None:
        """Uses the key up or frees it. `result` is None if the call was refused or cancelled."""
        started = riskiest((lease.earlier, started_effect(outcomes)))
        ran = any(outcome.ran for outcome in outcomes)
        if result and ran and not (result.error and result.error.retryable):
            await self._leases.complete(lease, documents.encode("result", result))
        elif result or started_effect(outcomes) is Effect.READ:
            await self._leases.release(lease, started)
        else:
            self._leases.drop(lease)


def within_key(plan: Plan, started: Effect | None) -> Plan:
    """Drops the versions that must not run after an earlier call with the key `started`."""
    if started is None or started is Effect.READ:
        return plan
    return structs.replace(plan, versions=safe_after(started, plan.versions))


def warn_of_earlier_call(lease: Lease, refusal: Refusal) -> Refusal:
    """A refusal must not say that nothing was done if an earlier call with the key started."""
    if lease.earlier is not Effect.READ and refusal.failure.code is not Code.OUTCOME_UNKNOWN:
        message = f"{refusal.cause} An earlier call with this key may have taken effect."
        refusal.failure = replace(refusal.failure, message=message)
    return refusal


def _repeat(call: Call, trace_id: str, earlier: EarlierCall, own_fingerprint: str) -> Result:
    skill = call.skill
    if earlier.fingerprint != own_fingerprint:
        message = f"This idempotency key was used for {skill} with other arguments. Use a new key."
        raise Refusal(Code.IDEMPOTENCY_CONFLICT, Stage.EXECUTE, message)
    if earlier.result is not None:
        result: Result = documents.decode("result", earlier.result, Result)
        return result
    if earlier.running:
        raise still_running()
    return Result(skill, trace_id, error=failures.outcome_unknown(skill))


def _reserve_or_size(call: Call, earlier: EarlierCall) -> int:
    """Reserves memory for the earlier result and returns 0, or else returns the bytes needed."""
    size = COPIES * len(earlier.result or b"")
    return 0 if call.requester.allowance.try_take(size) else size


def _no_room(call: Call) -> Refusal:
    message = (
        f"{call.skill} has run under this key, but the gateway has no room for its result right "
        "now (limits.bytes_in_flight). Ask again with the same key."
    )
    return Refusal(Code.OVERLOADED, Stage.OUTPUT, message, retryable=True)
