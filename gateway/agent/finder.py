"""Gives the shortlist its inputs from a running gateway."""

import contextlib
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from skillway.contracts.contract import Contract
from skillway.discovery.snapshot import SkillView
from skillway.gateway.agent.search.live import LiveIndex
from skillway.gateway.agent.search.ranking import Ranking
from skillway.gateway.agent.shortlist import shortlist
from skillway.gateway.calls.call import Requester
from skillway.gateway.dispatch.session_context import SessionContext
from skillway.gateway.routing.pinning import Pinning
from skillway.gateway.routing.router import Offered, Router
from skillway.gateway.store.database import StoreDown
from skillway.transport.tracing import Tracing

_NAMED_IN_SPAN = 5


@dataclass(frozen=True, slots=True)
class Finder:
    """Looks up a caller's skills, their ranking for a text, and what a session holds."""

    router: Router
    session_context: SessionContext
    index: LiveIndex
    tracing: Tracing
    # Replaces the router's own. `explain` passes one that stores nothing.
    pinning: Pinning | None = None

    async def rank(self, requester: Requester, query: str, among: Container[str]) -> Ranking:
        """Ranks the whole catalogue. The span names the best matches `among` these skills."""
        with self.tracing.span("shortlist", requester.traceparent) as span:
            ranking = await self.index.rank(query)
            span.set({"skillway.skills": ranking.best(among, _NAMED_IN_SPAN)})
        return ranking

    def offered(self, requester: Requester) -> Offered:
        return self.router.offered(requester.identity)

    async def show(self, requester: Requester, views: Iterable[SkillView]) -> list[Contract]:
        return await self.router.show(requester, views, self.pinning)

    async def context(self, requester: Requester, offered: Offered) -> set[str]:
        """The names that the session holds. Empty if none is required, or the store is down."""
        if offered.needs_context:
            with contextlib.suppress(StoreDown):
                return await self.session_context.held(requester)
        return set()

    async def search(self, requester: Requester, query: str, limit: int) -> Sequence[SkillView]:
        offered = self.offered(requester)
        # Any number of matches may lack context, so `limit` matches might not fill the list.
        most = None if offered.needs_context else limit
        found = (await self.rank(requester, query, offered.stable)).best(offered.stable, most)
        context = await self.context(requester, offered)
        return [offered.views[name] for name in shortlist(offered.stable, found, context, limit)]
