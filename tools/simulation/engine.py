"""Stands in for DBOS, with one table of legs that all gateways share."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

from skillway.gateway.jobs.engine import Assignment
from skillway.gateway.store.job_journal import retry_while_down
from skillway.gateway.store.jobs import Leg
from skillway.tasks import Tasks
from tools.simulation.store import SimulatedDatabase

# A job must end even if its engine takes a leg and never delivers it.
_LOSES_ONE_IN = 7


@dataclass(slots=True)
class Legs:
    # The gateway of each leg that is not over.
    pending: dict[Leg, str] = field(default_factory=dict)
    over: set[Leg] = field(default_factory=set)
    assigned: int = 0


class SimulatedEngine:
    """Like DBOS, it waits for as long as its gateway cannot reach the store."""

    def __init__(self, gateway: str, legs: Legs, database: SimulatedDatabase, tasks: Tasks) -> None:
        self.assignments: asyncio.Queue[Assignment] = asyncio.Queue()
        self._gateway = gateway
        self._legs = legs
        self._database = database
        self._tasks = tasks

    async def ready(self) -> None:
        pass

    async def start(self, leg: Leg) -> None:
        await self._reach_store()
        if leg not in self._legs.pending and leg not in self._legs.over:
            self._assign(leg)

    async def recover(self, legs: Collection[Leg], alive: Collection[str]) -> list[Leg]:
        await self._reach_store()
        pending = self._legs.pending
        dead = {pending[leg] for leg in legs if leg in pending} - set(alive)
        # DBOS recovers all that a gateway had, not only the legs that were asked for.
        for leg in [leg for leg, gateway in pending.items() if gateway in dead]:
            self._assign(leg)
        for leg in legs:
            await self.start(leg)
        return [leg for leg in legs if leg in self._legs.over]

    async def prune(self, alive: Collection[str]) -> None:
        """Nothing grows old enough in a history."""

    def _assign(self, leg: Leg) -> None:
        self._legs.pending[leg] = self._gateway
        self._legs.assigned += 1
        if self._legs.assigned % _LOSES_ONE_IN:
            self.assignments.put_nowait((leg, partial(self._ended, leg)))

    def _ended(self, leg: Leg) -> None:
        if not self._database.killed:
            self._tasks.spawn(self._store_end(leg))

    async def _store_end(self, leg: Leg) -> None:
        await self._reach_store()
        self._legs.pending.pop(leg, None)
        self._legs.over.add(leg)

    async def _reach_store(self) -> None:
        await retry_while_down(lambda: self._database.read(lambda _: None))
