"""Saves what the gateway knows of the mesh in its store, and starts from it."""

import asyncio

from skillway.contracts.contract import Contract
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.saved_snapshot import SavedSkill, SavedSnapshot
from skillway.gateway.upstream.drains import Drains

SAVE_SECONDS = 0.2


class SnapshotKeeper:
    """Mirrors the catalogue in the store, so that a gateway can start while Consul is down."""

    def __init__(self, catalogue: Catalogue, drains: Drains, saved: SavedSnapshot) -> None:
        self._catalogue = catalogue
        self._drains = drains
        self._saved = saved
        self._changed: set[str] = set()
        # By skill and version.
        self._saved_contracts: dict[str, dict[str, Contract]] = {}
        self._saving = asyncio.Lock()

    async def restore(self) -> None:
        routes, contracts, skills = await self._saved.load()
        for contract in contracts:
            self._saved_contracts.setdefault(contract.name, {})[contract.version] = contract
        self._catalogue.add(routes, contracts)
        self._catalogue.remember(
            (instance for skill in skills for instance in skill.instances),
            {skill.name: skill.gained_at for skill in skills},
            {skill.name: skill.idle_since for skill in skills},
        )
        for skill in skills:
            self._drains.add(skill.name, skill.drained)
            # Save an idle time that was only just set, or each restart would reset it.
            if self._catalogue.idle_builds.of(skill.name) != skill.idle_since:
                self._changed.add(skill.name)
        self._catalogue.subscribe(self._changed.update)
        self._drains.subscribe(self._changed.update)

    async def save(self) -> None:
        async with self._saving:
            names = sorted(self._changed)
            if not names:
                return
            self._changed.clear()
            routes = [self._catalogue.routes[n] for n in names if n in self._catalogue.routes]
            known = {n: {c.version: c for c in self._catalogue.contracts_of(n)} for n in names}
            contracts: list[Contract] = []
            forgotten: list[Contract] = []
            for name, current in known.items():
                saved = self._saved_contracts.get(name, {})
                contracts += (c for version, c in current.items() if saved.get(version) is not c)
                forgotten += (c for version, c in saved.items() if version not in current)
            skills = [self._skill(name) for name in names]
            try:
                await self._saved.save(routes, contracts, skills, forgotten)
            except StoreDown:
                self._changed.update(names)
            else:
                self._saved_contracts |= known

    def _skill(self, name: str) -> SavedSkill:
        view, idle_since = self._catalogue.snapshot.get(name), self._catalogue.idle_builds.of(name)
        if view is None:
            return SavedSkill(name, (), {}, idle_since=idle_since)
        instances = tuple(instance for found in view.instances.values() for instance in found)
        return SavedSkill(name, instances, self._drains.of(name), view.gained_at, idle_since)
