"""The shortlist of a running gateway: its catalogue, for one caller and session."""

import contextlib
from collections.abc import Container, Sequence
from dataclasses import dataclass

from skillway.discovery.snapshot import SkillView
from skillway.gateway.agent.search.live import LiveIndex
from skillway.gateway.agent.shortlist import shortlist
from skillway.gateway.calls.call import Requester
from skillway.gateway.dispatch.session_context import SessionContext
from skillway.gateway.routing.router import Offered, Router
from skillway.gateway.store.database import StoreDown
from skillway.transport.tracing import Tracing

_NAMED_IN_SPAN = 5


@dataclass(frozen=True, slots=True)
class Finder:
    router: Router
    session_context: SessionContext
    index: LiveIndex
    tracing: Tracing

    async def ranked(
        self, requester: Requester, query: str, among: Container[str], most: int | None
    ) -> list[str]:
        with self.tracing.span("shortlist", requester.traceparent) as span:
            found = await self.index.search(query, among, most)
            span.set({"skillway.skills": found[:_NAMED_IN_SPAN]})
        return found

    def offered(self, requester: Requester) -> Offered:
        return self.router.offered(requester.identity)

    async def context(self, requester: Requester, offered: Offered) -> set[str]:
        if offered.needs_context:
            with contextlib.suppress(StoreDown):
                return await self.session_context.held(requester)
        return set()

    async def search(self, requester: Requester, query: str, limit: int) -> Sequence[SkillView]:
        offered = self.offered(requester)
        # A skill that lacks context gives up its place, so then more may be needed.
        most = None if offered.needs_context else limit
        found = await self.ranked(requester, query, offered.stable, most)
        context = await self.context(requester, offered)
        return [offered.views[name] for name in shortlist(offered.stable, found, context, limit)]
