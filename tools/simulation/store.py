"""The real store's SQL, on SQLite in memory, with latency and outages of the simulation's own."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, Engine, Select, StaticPool, Table, create_engine

from skillway.gateway.store.database import Database, ping
from skillway.gateway.store.tables import metadata
from tools.simulation.world import World


@cache
def _engine() -> Engine:
    engine = create_engine("sqlite://", poolclass=StaticPool)
    metadata.create_all(engine)
    return engine


@cache
def _connection() -> Connection:
    return _engine().connect()


def empty_store() -> None:
    script = "".join(f"DELETE FROM {table};" for table in metadata.tables)
    _connection().connection.executescript(script)


def peek(query: Select[Any]) -> list[Any]:
    """Reads the store for the checks, with no latency and despite any outage."""
    with (sql := _connection()).begin():
        return list(sql.execute(query))


class SimulatedDatabase(Database):
    """An outage can begin before a transaction's commit or after it. Either way it fails."""

    def __init__(self, world: World) -> None:
        super().__init__(_engine(), world.loop)
        self._world = world
        self.killed = False
        self.cut_off_until = 0.0

    async def _execute(self, _: ThreadPoolExecutor, work: Callable[[Connection], Any]) -> Any:
        if work is ping:
            return self._require_connection()
        await asyncio.sleep(self._world.latency())
        self._require_connection()
        value = self._transaction(work)
        await asyncio.sleep(self._world.latency())
        self._require_connection()
        return value

    def _transaction(self, work: Callable[[Connection], Any]) -> Any:
        with (sql := _connection()).begin():
            return work(sql)

    async def prune(self, table: Table, old: ColumnElement[bool]) -> None:
        """Nothing grows old enough in a history."""

    async def erase_deleted(self) -> bool:
        return True

    def _require_connection(self) -> None:
        now = self._world.loop.time()
        down = any(start <= now < end for start, end in self._world.history.store_outages)
        if down or self.killed or now < self.cut_off_until:
            raise TimeoutError
