"""Idempotency keys: who holds one, whether they are still alive, and what came of the call."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, select

from skillway.contracts.contract import Effect
from skillway.gateway.store.audit import AuditRow, insert_intent
from skillway.gateway.store.database import Database
from skillway.gateway.store.tables import idempotency_keys as keys

KEPT_SECONDS = 24 * 3600
# A holder that has not renewed its claim for this long is taken to be dead.
LEASE_SECONDS = 5
# The owner of a key that was given back.
NO_OWNER = ""


@dataclass(frozen=True, slots=True)
class EarlierCall:
    fingerprint: str
    running: bool
    result: bytes | None


@dataclass(frozen=True, slots=True)
class KeyRow:
    fingerprint: str
    owner: str
    created_at: float
    alive_until: float
    result: bytes | None
    # The riskiest effect that may have started under this key.
    effect: str

    def meets(self, fingerprint: str, now: float, since_outage: float) -> Effect | EarlierCall:
        """What a new call finds: the earlier one, or a free key and what has started under it.

        `since_outage` is the seconds since the store last failed. Holders could not renew their
        claims meanwhile, so they get one more lease's time before they are taken to be dead.
        """
        if self.created_at < now - KEPT_SECONDS:
            return Effect.READ
        if self.result is not None:
            return EarlierCall(self.fingerprint, False, self.result)
        if self.owner == NO_OWNER:
            same = self.fingerprint == fingerprint
            return Effect(self.effect) if same else EarlierCall(self.fingerprint, False, None)
        if self.alive_until <= now and self.effect == Effect.READ:
            return Effect.READ
        running = self.alive_until > now or since_outage < LEASE_SECONDS
        return EarlierCall(self.fingerprint, running, None)


_ROW = [keys.c[name] for name in KeyRow.__slots__]


class IdempotencyRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def claim(self, scope: str, fingerprint: str, owner: str) -> Effect | EarlierCall:
        """An effect if the key was free and is now the owner's: what has started under it."""
        insert = self._database.insert(keys).on_conflict_do_nothing().returning(keys.c.scope)
        query = select(*_ROW).where(keys.c.scope == scope)

        def claim(sql: Connection) -> Effect | EarlierCall:
            now = self._database.now()
            held = {"fingerprint": fingerprint, "owner": owner, "result": None}
            row = {**held, "created_at": now, "alive_until": now + LEASE_SECONDS}
            while not sql.execute(insert, {**row, "scope": scope, "effect": Effect.READ}).first():
                # The earlier row may have been deleted since the insert met it.
                if earlier := sql.execute(query.with_for_update()).first():
                    found = KeyRow(*earlier).meets(fingerprint, now, self._database.since_outage)
                    if isinstance(found, Effect):
                        take = keys.update().where(keys.c.scope == scope)
                        sql.execute(take.values(**row, effect=found))
                    return found
            return Effect.READ

        return await self._database.write(claim)

    async def peek(self, scope: str, fingerprint: str, owner: str) -> EarlierCall | None:
        """The earlier call that `claim` would find. It takes no lock."""
        query = select(*_ROW).where(keys.c.scope == scope, keys.c.owner != owner)
        row = await self._database.read(lambda sql: sql.execute(query).first())
        now, since_outage = self._database.now(), self._database.since_outage
        found = KeyRow(*row).meets(fingerprint, now, since_outage) if row else None
        return found if isinstance(found, EarlierCall) else None

    async def begin(self, scope: str, owner: str, effect: Effect, intent: AuditRow | None) -> bool:
        """Notes the effect and the audit log's intent together, if the key is still the owner's."""

        def begin(sql: Connection) -> bool:
            alive = {"effect": effect, "alive_until": self._database.now() + LEASE_SECONDS}
            owned = sql.execute(keys.update().where(_own(scope, owner)).values(alive)).rowcount
            if owned and intent:
                insert_intent(sql, intent)
            return bool(owned)

        return await self._database.write(begin)

    async def renew(self, claims: Collection[tuple[str, str]]) -> None:
        """Takes pairs of scope and owner."""
        scopes, owners = zip(*sorted(claims), strict=True)
        renewal = keys.update().where(keys.c.scope.in_(scopes), keys.c.owner.in_(owners))
        await self._database.write(
            lambda sql: sql.execute(
                renewal.values(alive_until=self._database.now() + LEASE_SECONDS)
            ).close()
        )

    async def complete(self, scope: str, owner: str, result: bytes) -> None:
        statement = keys.update().where(_own(scope, owner)).values(result=result)
        await self._database.write(lambda sql: sql.execute(statement).close())

    async def release(self, scope: str, owner: str, effect: Effect | None) -> None:
        """Gives the key back with this effect, or with None, the one that it has."""

        def release(sql: Connection) -> None:
            own = _own(scope, owner)
            if effect:
                sql.execute(keys.update().where(own).values(effect=effect))
            sql.execute(keys.delete().where(own, keys.c.effect == Effect.READ))
            sql.execute(keys.update().where(own).values(owner=NO_OWNER, alive_until=0))

        await self._database.write(release)

    async def prune(self) -> None:
        await self._database.prune(keys, keys.c.created_at < self._database.now() - KEPT_SECONDS)


def _own(scope: str, owner: str) -> ColumnElement[bool]:
    return (keys.c.scope == scope) & (keys.c.owner == owner)
