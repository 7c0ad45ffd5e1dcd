"""Keeps a gateway's catalogue and Consul in step, in both directions."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from skillway.contracts.route import Action, Change, Route
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import Connection, ConsulError, Entry
from skillway.discovery.contract_store import ContractStore
from skillway.discovery.contract_sync import ContractSync
from skillway.discovery.gateway_keys import publish_key
from skillway.discovery.health_checks import HealthChecks
from skillway.discovery.instances import CheckReader
from skillway.discovery.route_store import RouteStore, StoredRoute, in_transactions
from skillway.discovery.watch import Watch
from skillway.tasks import Outage, Tasks

log = logging.getLogger(__name__)

_REPAIR_SECONDS = 2
_RESTORE_DELAY_SECONDS = 2


class Synchronizer:
    """Watches Consul for the catalogue, creates first routes, and restores what Consul loses."""

    def __init__(
        self,
        connection: Connection,
        catalogue: Catalogue,
        public_key: bytes,
        on_created: Callable[[Route], None],
    ) -> None:
        self._connection = connection
        self._catalogue = catalogue
        self._public_key = public_key
        self._on_created = on_created
        contracts = ContractStore(connection)
        self._contracts = ContractSync(contracts, catalogue)
        self._routes = RouteStore(connection)
        self._checks = CheckReader(connection.mesh)
        self._stored: dict[str, StoredRoute] = {}
        self._parsed: dict[Entry, StoredRoute] = {}
        self._batch_entry: Entry | None = None
        self._batch: dict[str, Route] = {}
        self._changed = asyncio.Event()
        self.outage = Outage(
            "Serving from the last snapshot, if there is one, and trying again.",
            "Consul works again.",
        )
        # Set once Consul has been read in full, or has failed to answer.
        self.tried = asyncio.Event()
        self.has_read = False
        health = HealthChecks(connection).query
        routes = partial(connection.api.kv.get, self._routes.prefix, recurse=True)
        keys = partial(connection.api.kv.get, contracts.prefix, keys=True)
        self._watches = (
            Watch(connection, "list contracts", keys, self._take_contracts, self.outage),
            Watch(connection, "list health checks", health, self._take_checks, self.outage),
            Watch(connection, "list routes", routes, self._take_routes, self.outage),
        )

    @property
    def answered_at(self) -> float:
        return min(watch.answered_at for watch in self._watches)

    def start(self, tasks: Tasks) -> None:
        for watch in self._watches:
            tasks.spawn(watch.run())
        tasks.spawn(self._repair_for_ever())

    def _take_checks(self, checks: Sequence[Mapping[str, Any]]) -> None:
        self._catalogue.set_listed(self._checks.read(checks))
        self._changed.set()

    def _take_contracts(self, keys: Sequence[str] | None) -> None:
        self._contracts.take_keys(keys)
        self._changed.set()

    def _take_routes(self, items: Sequence[Mapping[str, Any]] | None) -> None:
        parsed, stored, fresh = {}, {}, list[Route]()
        for entry in map(Entry.of, items or ()):
            if entry.key == self._routes.batch_key and entry != self._batch_entry:
                self._batch_entry = entry
                self._batch = {route.skill: route for route in self._routes.parse_batch(entry)}
                fresh += self._batch.values()
            elif skill := self._routes.skill_of(entry):
                found = self._parsed.get(entry)
                if found is None:
                    found = self._routes.parse(skill, entry)
                    if found.route:
                        fresh.append(found.route)
                    else:
                        log.error("Cannot read the route of %s: %s.", skill, found.problem)
                stored[skill] = parsed[entry] = found
        self._parsed, self._stored = parsed, stored
        self._catalogue.add(routes=fresh)
        self._changed.set()

    async def _repair_for_ever(self) -> None:
        for watch in self._watches:
            await watch.tried.wait()
        while True:
            self._changed.clear()
            try:
                if self.answered_at:
                    await self._repair()
                    self.outage.clear("repair")
            except ConsulError as error:
                self.outage.report(error, "repair")
            except Exception:
                log.exception("Could not bring Consul and the catalogue in step")
            self.tried.set()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_REPAIR_SECONDS):
                    await self._changed.wait()

    async def _repair(self) -> None:
        if not self.has_read and self._routes_behind():
            # Our saved routes may be stale, so let gateways that kept running restore theirs first.
            await asyncio.sleep(_RESTORE_DELAY_SECONDS)
        await self._contracts.repair()
        await publish_key(self._connection, self._public_key)
        await self._restore_routes()
        await self._create_routes()
        self.has_read = True

    def _routes_behind(self) -> list[tuple[Route, int]]:
        behind = []
        for skill, route in self._catalogue.routes.items():
            stored = self._stored.get(skill, _ABSENT)
            if stored.route is route or not stored.writable:
                continue
            if stored.route is None or route.outranks(stored.route):
                behind.append((route, stored.index))
        return behind

    async def _restore_routes(self) -> None:
        """Writes back routes that Consul has lost, and copies a batch's routes to their keys."""
        written = await self._write(self._routes_behind())
        if restored := [route for route in written if route != self._batch.get(route.skill)]:
            log.warning("Consul had lost or set back %d routes; restored them.", len(restored))

    async def _create_routes(self) -> None:
        catalogue, first = self._catalogue, []
        for skill in catalogue.snapshot.keys() - catalogue.routes.keys() - self._stored.keys():
            versions = catalogue.registered_versions(skill)
            if len(versions) == 1:
                change = Change(Action.CREATE, "gateway", "The only version.", time.time())
                first.append((Route.first(skill, {versions.pop(): 100}, change), 0))
        created = await self._write(first)
        catalogue.add(routes=created)
        for route in created:
            self._on_created(route)

    async def _write(self, routes: list[tuple[Route, int]]) -> list[Route]:
        """Returns the routes that were written. The watch brings newer ones for the rest."""
        written: list[Route] = []
        for batch in in_transactions(routes):
            if await self._routes.write(batch):
                written += (route for route, _ in batch)
        return written


_ABSENT = StoredRoute()
