"""A call with an idempotency key runs at most once, whichever gateway gets it."""

import contextlib
import hashlib
from collections.abc import Awaitable, Callable

from skillway.contracts import documents, json_text
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.result import Result
from skillway.gateway.calls.call import Call, CallState
from skillway.gateway.dispatch import failures
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.idempotency import EarlierCall, IdempotencyRecords

UPKEEP_SECONDS = 1
_MOST_UNSETTLED = 1024

Perform = Callable[[CallState], Awaitable[Result]]


def fingerprint(call: Call) -> str:
    """The same for the same arguments, however they are spaced or ordered."""
    if call.approved and call.approved.fingerprint:
        return call.approved.fingerprint
    try:
        text = json_text.canonical(json_text.loads_exactly(call.arguments_json))
    except (ValueError, RecursionError):
        text = call.arguments_json.encode(errors="replace")
    return hashlib.sha256(text).hexdigest()


class Idempotency:
    def __init__(self, records: IdempotencyRecords) -> None:
        self._records = records
        self._held: set[str] = set()
        # What the store could not take when the call ended, by scope and owner.
        self._unsettled: dict[tuple[str, str], bytes | None] = {}

    async def once(self, state: CallState, only_reads: bool, perform: Perform) -> Result:
        call = state.call
        scope = call.requester.private_key(call.skill, call.idempotency_key or "")
        own = fingerprint(call)
        try:
            earlier = await self._records.claim(scope, own, state.id)
        except StoreDown as down:
            if down.tried and len(self._unsettled) < _MOST_UNSETTLED:
                self._unsettled[scope, state.id] = None
            if only_reads:
                return await perform(state)
            raise
        if earlier:
            return _repeat(state, earlier, own)
        self._held.add(scope)
        try:
            result = await perform(state)
            kept = documents.encode("result", result) if _uses_key(state, result) else None
        except BaseException:
            # If it ran, the claim lapses, and a repeat is told that the outcome is unknown.
            if not state.ran:
                await self._settle(scope, state.id, None)
            raise
        else:
            await self._settle(scope, state.id, kept)
            return result
        finally:
            self._held.discard(scope)

    async def upkeep(self) -> None:
        """Call every `UPKEEP_SECONDS`."""
        with contextlib.suppress(StoreDown):
            if self._held:
                await self._records.renew(self._held)
            for claim, result in list(self._unsettled.items()):
                await self._records.settle(*claim, result)
                del self._unsettled[claim]

    async def _settle(self, scope: str, owner: str, result: bytes | None) -> None:
        try:
            await self._records.settle(scope, owner, result)
        except StoreDown:
            # These are no more than the calls that were in flight when the store failed.
            self._unsettled[scope, owner] = result


def _uses_key(state: CallState, result: Result) -> bool:
    """A failure that the caller is told to retry would otherwise be its answer for a day."""
    return state.ran and not (result.error and result.error.retryable)


def _repeat(state: CallState, earlier: EarlierCall, own_fingerprint: str) -> Result:
    skill = state.call.skill
    if earlier.fingerprint != own_fingerprint:
        message = f"This idempotency key was used for {skill} with other arguments. Use a new key."
        raise Refusal(Code.IDEMPOTENCY_CONFLICT, Stage.EXECUTE, message)
    if earlier.result is None and earlier.running:
        message = "The first call with this idempotency key is still running. Ask again shortly."
        raise Refusal(Code.IDEMPOTENCY_CONFLICT, Stage.EXECUTE, message, retryable=True)
    state.replayed = True
    if earlier.result is None:
        return Result(skill, state.span.trace_id, error=failures.outcome_unknown(skill))
    result: Result = documents.decode("result", earlier.result, Result)
    return result
