"""Idempotency keys: who holds one, whether they are still alive, and what came of the call."""

import time
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, select

from skillway.gateway.store.database import Database
from skillway.gateway.store.tables import idempotency_keys as keys

KEPT_SECONDS = 24 * 3600
# A holder that has not renewed its claim for this long is taken to be dead.
LEASE_SECONDS = 5


@dataclass(frozen=True, slots=True)
class EarlierCall:
    fingerprint: str
    running: bool
    result: bytes | None


class IdempotencyRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def claim(self, scope: str, fingerprint: str, owner: str) -> EarlierCall | None:
        """None if the key was free, and is now the owner's."""
        insert = self._database.insert(keys)

        def claim(sql: Connection) -> EarlierCall | None:
            now = time.time()
            take = insert.values(
                scope=scope,
                fingerprint=fingerprint,
                owner=owner,
                created_at=now,
                alive_until=now + LEASE_SECONDS,
                result=None,
            ).on_conflict_do_update(
                index_elements=["scope"],
                set_=dict(insert.excluded),
                where=keys.c.created_at < now - KEPT_SECONDS,
            )
            sql.execute(take)
            # The insert locked the row even if it changed nothing, so the row is still there.
            row = sql.execute(select(keys).where(keys.c.scope == scope)).one()
            if row.owner == owner:
                return None
            return EarlierCall(row.fingerprint, row.alive_until > now, row.result)

        return await self._database.write(claim)

    async def renew(self, scopes: Collection[str]) -> None:
        renewal = keys.update().where(keys.c.scope.in_(sorted(scopes)))
        await self._database.write(
            lambda sql: sql.execute(renewal.values(alive_until=time.time() + LEASE_SECONDS)).close()
        )

    async def settle(self, scope: str, owner: str, result: bytes | None) -> None:
        """Store the result or, with None, set the key free."""
        own = keys.c.scope == scope, keys.c.owner == owner
        statement = keys.update().values(result=result) if result else keys.delete()
        await self._database.write(lambda sql: sql.execute(statement.where(*own)).close())

    async def prune(self) -> None:
        await self._database.prune(keys, keys.c.created_at < time.time() - KEPT_SECONDS)
