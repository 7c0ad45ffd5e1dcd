"""The one way in which a gateway changes a route."""

from collections.abc import Callable

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.route import Route
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import ConsulError
from skillway.discovery.route_book import RouteBook
from skillway.gateway.dispatch.auditing import Auditor
from skillway.gateway.dispatch.snapshot_keeper import SnapshotKeeper
from skillway.gateway.rollout.changes import conflict

_MOST_TRIES = 20


class RouteEditor:
    def __init__(
        self, book: RouteBook, catalogue: Catalogue, keeper: SnapshotKeeper, auditor: Auditor
    ) -> None:
        self._book = book
        self._catalogue = catalogue
        self._keeper = keeper
        self._auditor = auditor

    async def edit(self, skill: str, revise: Callable[[Route | None], Route]) -> Route:
        """`revise` gets the latest route, again if another gateway wrote first.

        It returns the next revision, or the same route to change nothing, or raises `Refusal`.
        """
        for _ in range(_MOST_TRIES):
            try:
                stored = await self._book.read(skill)
                if not stored.writable:
                    raise conflict(f"The route of {skill} cannot be changed: {stored.problem}.")
                self._catalogue.add(routes=filter(None, [stored.route]))
                current = self._catalogue.routes.get(skill)
                revised = revise(current)
                if revised is current:
                    return revised
                if not await self._book.write([(revised, stored.index)]):
                    continue
            except ConsulError as error:
                raise consul_down(error) from None
            self._catalogue.add(routes=[revised])
            self._auditor.route(revised)
            # Saved before the answer, so that Consul cannot lose a change that was confirmed.
            await self._keeper.save()
            return revised
        raise conflict(f"Others keep changing the route of {skill}. Try again.")

    async def history(self, skill: str) -> list[Route]:
        try:
            return await self._book.history(skill)
        except ConsulError as error:
            raise consul_down(error) from None


def consul_down(error: ConsulError) -> Refusal:
    return Refusal(Code.UNAVAILABLE, Stage.ROUTE, str(error), retryable=True)
