"""When each gateway last wrote to this store."""

from sqlalchemy import select

from skillway.gateway.store.database import Database
from skillway.gateway.store.tables import heartbeats

_KEPT_SECONDS = 24 * 3600


class Heartbeats:
    """Its methods raise `StoreDown`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def write(self, gateway: str, at: float) -> None:
        upsert = self._database.upsert(heartbeats).values(gateway=gateway, at=at)
        await self._database.write(lambda sql: sql.execute(upsert).close())

    async def read(self) -> dict[str, float]:
        query = select(heartbeats.c.gateway, heartbeats.c.at)
        return await self._database.read(lambda sql: dict(sql.execute(query).all()))

    async def prune(self) -> None:
        old = heartbeats.c.at < self._database.now() - _KEPT_SECONDS
        await self._database.prune(heartbeats, old)
