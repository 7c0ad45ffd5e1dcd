"""What a gateway knows of the mesh, and the snapshots that it publishes. No I/O."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from skillway.clock import Clock
from skillway.contracts.contract import Contract, contract_order, predates
from skillway.contracts.route import Route
from skillway.contracts.versions import base_of, build_of
from skillway.discovery.idle_builds import IdleBuilds
from skillway.discovery.instances import Instance, Standing
from skillway.discovery.snapshot import SkillView, Snapshot

log = logging.getLogger(__name__)

Listener = Callable[[set[str]], None]


class Catalogue:
    """Merges instances, contracts and routes into immutable snapshots of the mesh.

    A version keeps the contract that it was first seen with, unless `versions_may_change`. An
    instance that registers another digest is left out of the snapshot, and so gets no calls.
    """

    def __init__(self, clock: Clock, *, versions_may_change: bool = False) -> None:
        self.versions_may_change = versions_may_change
        self._clock = clock
        self.snapshot: Snapshot = {}
        # Each skill's route at the highest revision seen, even if Consul has since lost it.
        self.routes: dict[str, Route] = {}
        # By skill, the listed instances whose digest differs from that of their version's contract.
        self.clashing: dict[str, list[Instance]] = {}
        self.idle_builds = IdleBuilds(clock)
        self._gained_at: defaultdict[str, dict[str, float]] = defaultdict(dict)
        self._listed: Mapping[str, Instance] = {}
        self._instances: defaultdict[str, dict[str, Instance]] = defaultdict(dict)
        self._contracts: defaultdict[str, dict[str, Contract]] = defaultdict(dict)
        self._listeners: list[Listener] = []

    @property
    def lists_any(self) -> bool:
        return bool(self._listed)

    def subscribe(self, listener: Listener) -> None:
        """After each new snapshot, the listener gets the names of the skills that changed."""
        self._listeners.append(listener)

    def contract(self, skill: str, version: str) -> Contract | None:
        return self._contracts.get(skill, {}).get(version)

    def contracts_of(self, skill: str) -> Iterable[Contract]:
        """The contract of every known version, even one without an instance or weight."""
        return self._contracts.get(skill, {}).values()

    def contracts(self) -> list[Contract]:
        return [contract for known in self._contracts.values() for contract in known.values()]

    def only_reads(self, skill: str) -> bool:
        view = self.snapshot.get(skill)
        return view is not None and view.only_reads

    def registered_versions(self, skill: str) -> set[str]:
        return {instance.version for instance in self._instances.get(skill, {}).values()}

    def set_listed(self, listed: Mapping[str, Instance]) -> None:
        """Takes Consul's full list of instances.

        An instance that has left the list stays as `UNLISTED` until `forget` is called, since
        Consul may only have lost its data.
        """
        before, self._listed = self._listed, listed
        changed = [found for key, found in listed.items() if before.get(key) is not found]
        for instance in changed:
            if instance.id not in self._instances[instance.skill]:
                self._gained_at[instance.skill][instance.version] = self._clock.time()
            self._instances[instance.skill][instance.id] = instance
        for key in before.keys() - listed.keys():
            instance = before[key]
            changed.append(instance)
            if instance.standing is Standing.NOT_READY:
                self._instances[instance.skill].pop(key, None)
            else:
                self._instances[instance.skill][key] = replace(instance, standing=Standing.UNLISTED)
        self._publish({instance.skill for instance in changed})

    def forget(self, instances: Iterable[Instance]) -> None:
        gone = [instance for instance in instances if instance.id not in self._listed]
        for instance in gone:
            self._instances[instance.skill].pop(instance.id, None)
        self._publish({instance.skill for instance in gone})

    def add(
        self,
        routes: Iterable[Route] = (),
        contracts: Iterable[Contract] = (),
    ) -> None:
        """Adds routes and contracts. A route replaces the known one only if it outranks it."""
        changed = set()
        for route in routes:
            held = self.routes.get(route.skill)
            if held is None or route.outranks(held):
                self.routes[route.skill] = route
                changed.add(route.skill)
        for contract in contracts:
            known = self.contract(contract.name, contract.version)
            replaces = self.versions_may_change and known != contract
            if known is None or replaces or predates(contract, known):
                self._contracts[contract.name][contract.version] = contract
                changed.add(contract.name)
        self._publish(changed)

    def drop_contracts(self, skill: str, versions: Collection[str]) -> None:
        for version in versions:
            self._contracts[skill].pop(version, None)
            self._gained_at[skill].pop(version, None)
        self._publish({skill} if versions else set())

    def remember(
        self,
        instances: Iterable[Instance],
        gained_at: Mapping[str, Mapping[str, float]],
        idle_since: Mapping[str, Mapping[str, float]],
    ) -> None:
        """Loads the state that was saved in the store, before Consul has been read."""
        for instance in instances:
            remembered = replace(instance, standing=Standing.UNLISTED)
            self._instances[instance.skill].setdefault(instance.id, remembered)
        for skill, times in gained_at.items():
            self._gained_at[skill].update(times)
        for skill, times in idle_since.items():
            self.idle_builds.remember(skill, times)
        self._publish({*self._instances, *gained_at, *idle_since})

    def _publish(self, changed: set[str]) -> None:
        if not changed:
            return
        snapshot = dict(self.snapshot)
        for skill in changed:
            known, running = self._contracts.get(skill, {}), self.registered_versions(skill)
            self.idle_builds.update(skill, known, running, self.routes.get(skill))
            if view := self._view(skill):
                snapshot[skill] = view
            else:
                snapshot.pop(skill, None)
        self.snapshot = snapshot
        for listener in self._listeners:
            try:
                listener(changed)
            except Exception:
                log.exception("A listener to the catalogue failed")

    def _view(self, skill: str) -> SkillView | None:
        route, known = self.routes.get(skill), self._contracts.get(skill, {})
        retired = route.retired if route else frozenset()
        versions = {*route.weights, *_former_in_view(route)} - retired if route else set()
        instances, clashing = defaultdict(list), []
        for instance in self._instances.get(skill, {}).values():
            contract = known.get(instance.version)
            if contract is None or instance.version in retired:
                continue
            if contract.digest == instance.digest:
                instances[instance.version].append(instance)
            elif instance.standing is not Standing.UNLISTED:
                clashing.append(instance)
        self.clashing.pop(skill, None)
        if clashing:
            self.clashing[skill] = clashing
        shown = sorted(
            (versions | instances.keys()) & known.keys(),
            key=lambda version: contract_order(known[version]),
        )
        if not shown:
            return None
        gained_at = self._gained_at.get(skill, {})
        return SkillView(
            skill,
            route,
            {version: known[version] for version in shown},
            {version: tuple(instances[version]) for version in shown},
            {version: gained_at[version] for version in shown if version in gained_at},
        )


def _former_in_view(route: Route) -> set[str]:
    """The formerly stable versions, but only the last build of each, as there may be hundreds."""
    former = [version for version in route.former if version not in route.retired]
    last_stable = {base_of(version): version for version in former}
    return {*last_stable.values(), *(version for version in former if not build_of(version))}
