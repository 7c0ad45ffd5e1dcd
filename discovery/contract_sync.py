"""Keeps a gateway's contracts and Consul's in step.

A version never changes its contract, but Consul can only enforce that while it has the contract. So
a gateway keeps every contract that it has seen, and writes back one that Consul has lost or that a
process has replaced meanwhile. It never serves the instances of the replacement.

The exception is a build that has long been idle, which another gateway may have forgotten.
"""

import logging
from collections.abc import Iterable

from cachetools import TTLCache

from skillway.contracts import documents
from skillway.contracts.contract import predates
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import Entry
from skillway.discovery.contract_store import ContractStore, Name
from skillway.tasks import each

log = logging.getLogger(__name__)


class ContractSync:
    """Fetches new contracts into the catalogue, and restores those that Consul has lost."""

    def __init__(self, store: ContractStore, catalogue: Catalogue) -> None:
        self._store = store
        self._catalogue = catalogue
        self._keys: set[str] = set()
        self._unknown: set[Name] = set()
        # Builds that Consul lacks, and that are restored only if they come into use again.
        self._left_out: set[Name] = set()
        self._compare_all = True
        # The instances whose clash has been dealt with.
        self._clashes: set[str] = set()
        self._unusable: TTLCache[Name, bool] = TTLCache(10_000, 60)

    def take_keys(self, keys: Iterable[str] | None) -> None:
        """Notes the contract keys that Consul now has, for the next `repair`."""
        before, self._keys = self._keys, set(keys or ())
        self._compare_all |= not before <= self._keys
        self._unknown.update(filter(None, map(self._store.name_of, self._keys - before)))

    async def repair(self) -> None:
        if self._compare_all:
            await self._compare_everything()
        catalogue = self._catalogue
        self._unknown = {name for name in self._unknown if not catalogue.contract(*name)}
        clashing = {i.id: i for instances in catalogue.clashing.values() for i in instances}
        fresh = [instance for key, instance in clashing.items() if key not in self._clashes]
        revived = {name for name in self._left_out if not catalogue.idle_builds.is_expiring(*name)}
        names = list(self._unknown | revived | {(i.skill, i.version) for i in fresh})
        await self._reconcile(dict(zip(names, await each(names, self._store.entry), strict=True)))
        self._left_out -= revived
        if catalogue.versions_may_change:
            return
        self._clashes = set(clashing)
        for instance in fresh:
            log.error(
                "The process at %s serves %s %s with a changed contract, and gets no calls. "
                "A version never changes: give it a new one, or a new --build.",
                *(instance.address, instance.skill, instance.version),
            )

    async def _compare_everything(self) -> None:
        self._compare_all = False
        try:
            missing = dict.fromkeys((c.name, c.version) for c in self._catalogue.contracts())
            await self._reconcile({**missing, **await self._store.entries()})
        except BaseException:
            self._compare_all = True
            raise

    async def _reconcile(self, entries: dict[Name, Entry | None]) -> None:
        found, lost = [], []
        for name, entry in entries.items():
            stored = known = self._catalogue.contract(*name)
            if entry is None:
                self._unknown.discard(name)
                if self._catalogue.idle_builds.is_expiring(*name):
                    self._left_out.add(name)
                    continue
                stored = None
            elif not known or entry.value != documents.encode_contract(known):
                try:
                    found.append(stored := self._store.parse(name, entry))
                except documents.Unreadable as problem:
                    self._report(name, problem)
                    stored = known if isinstance(problem, documents.NewerFormat) else None
            if known and (stored != known or (stored and predates(known, stored))):
                lost.append((known, entry.index if entry else 0))
        self._catalogue.add(contracts=found)
        if lost and not self._catalogue.versions_may_change:
            if restored := sum(await each(lost, lambda pair: self._store.put(*pair))):
                log.warning("Consul had lost or changed %d contracts; restored them.", restored)
            # Another process won a write, so read everything again to learn what it wrote.
            self._compare_all |= restored < len(lost)

    def _report(self, name: Name, problem: documents.Unreadable) -> None:
        if not self._unusable.get(name):
            self._unusable[name] = True
            log.error("Cannot read the contract of %s %s: %s.", *name, problem)
