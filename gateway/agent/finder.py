"""The shortlist of a running gateway: its catalogue, for one caller and session."""

import contextlib
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from skillway.contracts.contract import Contract
from skillway.discovery.snapshot import SkillView
from skillway.gateway.agent.search.live import LiveIndex
from skillway.gateway.agent.shortlist import shortlist
from skillway.gateway.calls.call import Requester
from skillway.gateway.dispatch.session_context import SessionContext
from skillway.gateway.routing.router import Router
from skillway.gateway.store.database import StoreDown
from skillway.transport.tracing import Tracing

_NAMED_IN_SPAN = 5


@dataclass(frozen=True, slots=True)
class Finder:
    router: Router
    session_context: SessionContext
    index: LiveIndex
    tracing: Tracing

    async def ranked(self, requester: Requester, query: str, among: Container[str]) -> list[str]:
        with self.tracing.span("shortlist", requester.traceparent) as span:
            found = await self.index.search(query, among)
            span.set({"skillway.skills": found[:_NAMED_IN_SPAN]})
        return found

    def views(self, requester: Requester) -> dict[str, SkillView]:
        return {view.name: view for view in self.router.offered(requester.identity)}

    async def context(self, requester: Requester, skills: Mapping[str, Contract]) -> set[str]:
        if any(contract.requires for contract in skills.values()):
            with contextlib.suppress(StoreDown):
                return await self.session_context.held(requester)
        return set()

    async def search(self, requester: Requester, query: str, limit: int) -> Sequence[SkillView]:
        views = self.views(requester)
        skills = {name: view.stable for name, view in views.items()}
        found = await self.ranked(requester, query, skills)
        context = await self.context(requester, skills)
        return [views[name] for name in shortlist(skills, found, context, limit)]
