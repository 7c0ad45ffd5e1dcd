"""Saves what the gateway knows of the mesh in its store, and starts from it."""

import asyncio

from skillway.contracts.contract import Contract
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.saved_snapshot import SavedSkill, SavedSnapshot
from skillway.gateway.upstream.balancer import Balancer

SAVE_SECONDS = 0.2


class SnapshotKeeper:
    def __init__(self, catalogue: Catalogue, balancer: Balancer, saved: SavedSnapshot) -> None:
        self._catalogue = catalogue
        self._balancer = balancer
        self._saved = saved
        self._changed: set[str] = set()
        self._saving = asyncio.Lock()

    async def restore(self) -> None:
        routes, skills = await self._saved.load()
        self._balancer.drained |= {s.name: dict(s.drained) for s in skills if s.drained}
        self._catalogue.add(
            routes,
            (Contract.from_dict(contract) for skill in skills for contract in skill.contracts),
            (instance for skill in skills for instance in skill.instances),
        )
        self._catalogue.subscribe(self._changed.update)
        self._balancer.on_drained = self._changed.update

    async def save(self) -> None:
        async with self._saving:
            names = set(self._changed)
            if not names:
                return
            self._changed.clear()
            routes = [self._catalogue.routes[n] for n in names if n in self._catalogue.routes]
            try:
                await self._saved.save(routes, [self._skill(name) for name in names])
            except StoreDown:
                self._changed.update(names)

    def _skill(self, name: str) -> SavedSkill:
        view = self._catalogue.snapshot.get(name)
        if view is None:
            return SavedSkill(name, (), (), {})
        return SavedSkill(
            name,
            tuple(contract.to_dict() for contract in view.contracts.values()),
            tuple(instance for instances in view.instances.values() for instance in instances),
            dict(self._balancer.drained.get(name, {})),
        )
