"""The one way in which a gateway changes a route."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.route import Route
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import ConsulError
from skillway.discovery.route_store import RouteStore
from skillway.gateway.control.changes import conflict
from skillway.gateway.control.snapshot_keeper import SnapshotKeeper
from skillway.gateway.telemetry.auditing import Auditor
from skillway.tasks import Tasks

_MOST_TRIES = 20


@dataclass(frozen=True, slots=True)
class RouteEditor:
    _store: RouteStore
    _catalogue: Catalogue
    _keeper: SnapshotKeeper
    _auditor: Auditor
    _tasks: Tasks

    async def edit(self, skill: str, revise: Callable[[Route | None], Route]) -> Route:
        """`revise` gets the latest route, again if another gateway wrote first.

        It returns the next revision, or the same route to change nothing, or raises `Refusal`.
        """
        # An operator who disconnects must not leave a change in Consul that the audit log lacks.
        return await self._tasks.to_its_end(self._edit(skill, revise))

    async def _edit(self, skill: str, revise: Callable[[Route | None], Route]) -> Route:
        for _ in range(_MOST_TRIES):
            try:
                stored = await self._store.read(skill)
                if not stored.writable:
                    raise conflict(f"The route of {skill} cannot be changed: {stored.problem}.")
                self._catalogue.add(routes=filter(None, [stored.route]))
                current = self._catalogue.routes.get(skill)
                revised = revise(current)
                if revised is current:
                    return revised
                if not await self._store.write([(revised, stored.index)]):
                    continue
            except ConsulError as error:
                raise consul_down(error) from None
            self._catalogue.add(routes=[revised])
            self._auditor.route(revised)
            # Saved before the answer, so that Consul cannot lose a change that was confirmed.
            await self._keeper.save()
            # The change stands even if this fails, and the next one prunes what is left.
            with contextlib.suppress(ConsulError):
                await self._store.prune_history(revised)
            return revised
        raise conflict(f"Others keep changing the route of {skill}. Try again.")

    async def history(self, skill: str) -> list[Route]:
        try:
            return await self._store.history(skill)
        except ConsulError as error:
            raise consul_down(error) from None


def consul_down(error: ConsulError) -> Refusal:
    return Refusal(Code.UNAVAILABLE, Stage.ROUTE, f"At the gateway: {error}", retryable=True)
