"""Saves what the gateway knows of the mesh in its store, and starts from it."""

import asyncio

from skillway.contracts.contract import Contract
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.saved_snapshot import SavedSkill, SavedSnapshot
from skillway.gateway.upstream.drains import Drains

SAVE_SECONDS = 0.2


class SnapshotKeeper:
    def __init__(self, catalogue: Catalogue, drains: Drains, saved: SavedSnapshot) -> None:
        self._catalogue = catalogue
        self._drains = drains
        self._saved = saved
        self._changed: set[str] = set()
        self._saved_contracts: dict[str, Contract] = {}
        self._saving = asyncio.Lock()

    async def restore(self) -> None:
        routes, contracts, skills = await self._saved.load()
        self._saved_contracts = {str(contract): contract for contract in contracts}
        self._catalogue.add(routes, contracts)
        self._catalogue.remember(
            (instance for skill in skills for instance in skill.instances),
            {skill.name: skill.gained_at for skill in skills},
        )
        for skill in skills:
            self._drains.add(skill.name, skill.drained)
        self._catalogue.subscribe(self._changed.update)
        self._drains.subscribe(self._changed.update)

    async def save(self) -> None:
        async with self._saving:
            names = sorted(self._changed)
            if not names:
                return
            self._changed.clear()
            routes = [self._catalogue.routes[n] for n in names if n in self._catalogue.routes]
            contracts = [
                contract
                for name in names
                for contract in self._catalogue.contracts_of(name)
                if self._saved_contracts.get(str(contract)) is not contract
            ]
            try:
                await self._saved.save(routes, contracts, [self._skill(name) for name in names])
            except StoreDown:
                self._changed.update(names)
            else:
                self._saved_contracts |= {str(contract): contract for contract in contracts}

    def _skill(self, name: str) -> SavedSkill:
        view = self._catalogue.snapshot.get(name)
        if view is None:
            return SavedSkill(name, (), {})
        instances = tuple(instance for found in view.instances.values() for instance in found)
        return SavedSkill(name, instances, self._drains.of(name), view.gained_at)
