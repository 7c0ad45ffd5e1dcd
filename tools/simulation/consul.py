"""Consul's keys and list of instances, and the watches that bring them to gateways late."""

import asyncio
from collections.abc import Sequence
from itertools import count

from skillway.contracts import documents
from skillway.contracts.contract import Contract
from skillway.contracts.route import Route
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import ConsulError, Entry
from skillway.discovery.instances import Instance
from skillway.discovery.mesh import Mesh
from tools.simulation.world import World

MESH = Mesh()


class Consul:
    def __init__(self, world: World) -> None:
        self.world = world
        self.down_until = 0.0
        self.entries: dict[str, Entry] = {}
        self.instances: dict[str, Instance] = {}
        self.contracts: dict[str, Contract] = {}
        self.routes: dict[str, Route] = {}
        self.lock_holder: Client | None = None
        self._indexes = count(1)
        self._watches: list[asyncio.Event] = []

    def put(self, key: str, value: bytes) -> None:
        self.entries[key] = Entry(key, value, next(self._indexes))
        kind, skill = key.split("/")[2:4]
        if kind == "counts":
            self.world.history.counts.append((skill, value))
        elif kind == "routes":
            route = self.routes[skill] = documents.decode_route(value)
            change = f"{route.change.action} by {route.change.by}: {route.change.reason}"
            self.world.note(f"{skill} has {route.weights}, stable {route.stable} ({change})")
            self.changed()

    def register(self, instance: Instance, contract: Contract) -> None:
        self.instances[instance.id] = instance
        self.contracts[str(contract)] = contract
        self.changed()

    def deregister(self, instance: Instance) -> None:
        self.instances.pop(instance.id, None)
        self.changed()

    def changed(self) -> None:
        for watch in self._watches:
            watch.set()

    def copy_into(self, catalogue: Catalogue) -> None:
        catalogue.add(self.routes.values(), self.contracts.values())
        catalogue.set_listed(dict(self.instances))

    async def watch(self, catalogue: Catalogue) -> None:
        self._watches.append(changed := asyncio.Event())
        changed.set()
        while await changed.wait():
            outage = max(self.down_until - self.world.loop.time(), 0)
            await asyncio.sleep(outage + 3 * self.world.latency())
            changed.clear()
            self.copy_into(catalogue)


class Client:
    """One gateway's `Connection`, and its `Lock`."""

    mesh = MESH

    def __init__(self, consul: Consul) -> None:
        self._consul = consul
        self.killed = False

    async def get(self, key: str) -> Entry | None:
        await self._travel()
        return self._consul.entries.get(key)

    async def entries(self, prefix: str) -> list[Entry]:
        await self._travel()
        return [entry for key, entry in self._consul.entries.items() if key.startswith(prefix)]

    async def put(self, key: str, value: bytes, index: int | None = None) -> bool:
        return await self.put_together([(key, value, index)])

    async def put_together(self, writes: Sequence[tuple[str, bytes, int | None]]) -> bool:
        await self._travel()
        for key, _, index in writes:
            entry = self._consul.entries.get(key)
            if index not in (None, entry.index if entry else 0):
                return False
        for key, value, _ in writes:
            self._consul.put(key, value)
        await self._travel()
        return True

    async def delete(self, key: str, *, below: bool = False) -> None:
        for entry in await self.entries(key):
            if below or entry.key == key:
                del self._consul.entries[entry.key]

    async def hold(self) -> bool:
        await self._travel()
        holder = self._consul.lock_holder
        # Safety must not rest on the lock, so now and then it changes hands unannounced.
        if holder is None or holder.killed or self._consul.world.chance(0.1):
            self._consul.lock_holder = self
        return self._consul.lock_holder is self

    async def release(self) -> None:
        if self._consul.lock_holder is self:
            self._consul.lock_holder = None

    async def _travel(self) -> None:
        await asyncio.sleep(self._consul.world.latency())
        if self.killed or self._consul.world.loop.time() < self._consul.down_until:
            raise ConsulError("Consul is down.")
