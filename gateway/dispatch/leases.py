"""Holds idempotency keys in the store for as long as their calls run. Calls and chat share it.

A key's row says who holds it, until when, and the riskiest effect that may have started under it.
The holder raises that effect before it starts anything, and only while the key is still its own.
So a key whose holder fell silent is free if nothing but reads had started, and is otherwise never
given to another call.
"""

import contextlib

from msgspec import Struct

from skillway.contracts.contract import Effect, riskiest
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.gateway.store.audit import AuditRow
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.idempotency import EarlierCall, IdempotencyRecords

UPKEEP_SECONDS = 1
_MOST_UNSETTLED = 10_000


class Lease(Struct, frozen=True):
    scope: str
    owner: str
    # The riskiest effect that earlier calls with this key may have started.
    earlier: Effect = Effect.READ


# A result to keep, the effect with which the key is given back, or None to give it back as it was.
_Ending = bytes | Effect | None


class Leases:
    def __init__(self, records: IdempotencyRecords) -> None:
        self._records = records
        self._held: set[Lease] = set()
        # What the store could not take at the time, by scope and owner.
        self._unsettled: dict[str, dict[str, _Ending]] = {}

    async def take(self, scope: str, fingerprint: str, owner: str) -> Lease | EarlierCall:
        """End every lease with `complete`, `release` or `drop`. Raises `StoreDown`."""
        if scope in self._unsettled:
            await self._catch_up(scope)
        try:
            found = await self._records.claim(scope, fingerprint, owner)
        except StoreDown as down:
            # It may have been committed. Left alone, it would lapse in a few seconds.
            if down.tried and len(self._unsettled) < _MOST_UNSETTLED:
                self._unsettled.setdefault(scope, {})[owner] = None
            raise
        if isinstance(found, EarlierCall):
            return found
        self._held.add(lease := Lease(scope, owner, found))
        return lease

    async def peek(self, scope: str, fingerprint: str, owner: str) -> EarlierCall | None:
        return await self._records.peek(scope, fingerprint, owner)

    async def begin(self, lease: Lease, effect: str, intent: AuditRow | None = None) -> None:
        """Call before anything but a read starts. Raises if the key has passed to another call."""
        started = riskiest((lease.earlier, effect))
        if not await self._records.begin(lease.scope, lease.owner, started, intent):
            raise still_running()

    async def complete(self, lease: Lease, result: bytes) -> None:
        await self._end(lease, result)

    async def release(self, lease: Lease, started: Effect) -> None:
        """Lets a repeat run, which is told the riskiest effect that has `started` so far."""
        await self._end(lease, started)

    def drop(self, lease: Lease) -> None:
        """Lets the lease lapse, where nobody knows what came of the call."""
        self._held.discard(lease)

    async def upkeep(self) -> None:
        """Call every `UPKEEP_SECONDS`."""
        with contextlib.suppress(StoreDown):
            if self._held:
                await self._records.renew([(lease.scope, lease.owner) for lease in self._held])
            for scope in list(self._unsettled):
                await self._catch_up(scope)

    async def _end(self, lease: Lease, ending: _Ending) -> None:
        try:
            await self._settle(lease.scope, lease.owner, ending)
        except StoreDown:
            # These are no more than the calls that were in flight when the store failed.
            self._unsettled.setdefault(lease.scope, {})[lease.owner] = ending
        finally:
            self.drop(lease)

    async def _catch_up(self, scope: str) -> None:
        for owner, ending in list(self._unsettled.get(scope, {}).items()):
            await self._settle(scope, owner, ending)
            self._unsettled.get(scope, {}).pop(owner, None)
        if not self._unsettled.get(scope, True):
            del self._unsettled[scope]

    async def _settle(self, scope: str, owner: str, ending: _Ending) -> None:
        if isinstance(ending, bytes):
            await self._records.complete(scope, owner, ending)
        else:
            await self._records.release(scope, owner, ending)


def still_running() -> Refusal:
    return Refusal(
        Code.IDEMPOTENCY_CONFLICT,
        Stage.EXECUTE,
        "Another call with this idempotency key is still running.",
        advice="Ask again shortly.",
        retryable=True,
    )
