"""The one way in which a gateway changes a route."""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.route import Route
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import ConsulError
from skillway.discovery.route_store import RouteStore
from skillway.gateway.control.changes import conflict, with_members
from skillway.gateway.control.snapshot_keeper import SnapshotKeeper
from skillway.gateway.telemetry.auditing import Auditor
from skillway.tasks import Tasks

_MOST_TRIES = 50

# Gives the next revisions of the routes that are to change.
ReviseMany = Callable[[Mapping[str, Route]], Sequence[Route]]


@dataclass(frozen=True, slots=True)
class RouteEditor:
    """Writes routes to Consul by compare-and-set, then audits and saves each change."""

    _store: RouteStore
    _catalogue: Catalogue
    _keeper: SnapshotKeeper
    _auditor: Auditor
    _tasks: Tasks
    _writing: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def edit(self, skill: str, revise: Callable[[Route | None], Route]) -> Route:
        """Calls `revise` with the latest route, and again if another gateway wrote first.

        `revise` returns the next revision, or the same route to change nothing, or raises
        `Refusal`. A change that ends a rollout ends it for the rollout's other skills too.
        """
        result = None

        def revise_all(routes: Mapping[str, Route]) -> list[Route]:
            nonlocal result
            result = revise(before := routes.get(skill))
            return [] if result is before else with_members(before, result, routes)

        await self.edit_many([skill], revise_all)
        assert result
        return result

    async def edit_many(self, skills: Collection[str], revise: ReviseMany) -> Sequence[Route]:
        """Makes one atomic change. `revise` gets all routes, with those of `skills` re-read."""
        # An operator who disconnects must not leave a change in Consul that the audit log lacks.
        return await self._tasks.to_its_end(self._edit(set(skills), revise))

    async def _edit(self, skills: set[str], revise: ReviseMany) -> Sequence[Route]:
        try:
            async with self._writing:
                revised = await self._write(skills, revise)
        except ConsulError as error:
            raise consul_down(error) from None
        for route in revised:
            self._auditor.route(route)
        if revised:
            # Saved before the answer, so that Consul cannot lose a change that was confirmed.
            await self._keeper.save()
        # The change stands even if this fails, and the next one prunes what is left.
        with contextlib.suppress(ConsulError):
            for route in revised:
                await self._store.prune_history(route)
        return revised

    async def _write(self, skills: set[str], revise: ReviseMany) -> Sequence[Route]:
        for _ in range(_MOST_TRIES):
            reading = await self._store.read_for_change(skills)
            for skill in skills:
                if not (stored := reading.stored[skill]).writable:
                    raise conflict(f"The route of {skill} cannot be changed: {stored.problem}.")
            found = (stored.route for stored in reading.stored.values() if stored.route)
            self._catalogue.add(routes=(*found, *reading.batch))
            if not (revised := revise(self._catalogue.routes)):
                return revised
            if unread := {route.skill for route in revised} - skills:
                skills |= unread
            elif await self._store.change(revised, reading):
                self._catalogue.add(routes=revised)
                return revised
        raise conflict("Others keep changing routes. Try again.")

    async def history(self, skill: str) -> list[Route]:
        try:
            return await self._store.history(skill)
        except ConsulError as error:
            raise consul_down(error) from None


def consul_down(error: ConsulError) -> Refusal:
    return Refusal(Code.UNAVAILABLE, Stage.ROUTE, f"At the gateway: {error}", retryable=True)
