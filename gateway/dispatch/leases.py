"""Holds idempotency keys in the store for as long as their calls or chats run.

A key's row says who holds it, until when, and the riskiest effect that may have started under it.
The holder raises that effect before it starts anything, and only while the key is still its own.
So a key whose lease has lapsed is free if nothing but reads had started, and is otherwise never
given to another call.
"""

import contextlib

from msgspec import Struct

from skillway.contracts.contract import Effect, riskiest
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.gateway.store.audit_rows import AuditRow
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.idempotency import EarlierCall, IdempotencyRecords

UPKEEP_SECONDS = 1
_MOST_UNSAVED = 10_000


class Lease(Struct, frozen=True):
    """One call's hold on an idempotency key."""

    scope: str
    owner: str
    # The riskiest effect that earlier calls with this key may have started.
    earlier: Effect = Effect.READ


# A result to keep, the effect with which the key is given back, or None to give it back as it was.
_Ending = bytes | Effect | None


class Leases:
    """Takes and renews this gateway's leases, and stores their ends once the store is reachable."""

    def __init__(self, records: IdempotencyRecords) -> None:
        self._records = records
        self._held: set[Lease] = set()
        # The endings that could not be stored during an outage, by scope and owner.
        self._unsaved: dict[str, dict[str, _Ending]] = {}

    async def take(self, scope: str, fingerprint: str, owner: str) -> Lease | EarlierCall:
        """End every lease with `complete`, `release` or `drop`. Raises `StoreDown`."""
        if scope in self._unsaved:
            await self._save_pending(scope)
        try:
            found = await self._records.claim(scope, fingerprint, owner)
        except StoreDown as down:
            # The claim may have been committed, and would block repeats until it lapses.
            if down.tried and len(self._unsaved) < _MOST_UNSAVED:
                self._unsaved.setdefault(scope, {})[owner] = None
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
        """Stops renewing the lease, and leaves the key's row as it is."""
        self._held.discard(lease)

    async def upkeep(self) -> None:
        """Call every `UPKEEP_SECONDS`."""
        with contextlib.suppress(StoreDown):
            if self._held:
                await self._records.renew([(lease.scope, lease.owner) for lease in self._held])
            for scope in list(self._unsaved):
                await self._save_pending(scope)

    async def _end(self, lease: Lease, ending: _Ending) -> None:
        try:
            await self._save(lease.scope, lease.owner, ending)
        except StoreDown:
            # This needs no bound: there is one entry for each call in flight when the store failed.
            self._unsaved.setdefault(lease.scope, {})[lease.owner] = ending
        finally:
            self.drop(lease)

    async def _save_pending(self, scope: str) -> None:
        for owner, ending in list(self._unsaved.get(scope, {}).items()):
            await self._save(scope, owner, ending)
            self._unsaved.get(scope, {}).pop(owner, None)
        if not self._unsaved.get(scope, True):
            del self._unsaved[scope]

    async def _save(self, scope: str, owner: str, ending: _Ending) -> None:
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
