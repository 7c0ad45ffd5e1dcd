"""What a model is offered at each step of one answer."""

import time
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from itertools import accumulate, islice
from typing import Any

from skillway.contracts.contract import Contract
from skillway.gateway.agent import find_skills, prompt, window
from skillway.gateway.agent.finder import Finder
from skillway.gateway.agent.ledger import SessionState
from skillway.gateway.agent.model.reply import Message, text_of
from skillway.gateway.agent.settings import ChatSettings
from skillway.gateway.agent.shortlist import interleaved, offerable, shortlist
from skillway.gateway.calls.call import Requester

_EARLIER_REQUESTS = 8
_FROM_EARLIER_REQUESTS = 2


class Toolset:
    def __init__(
        self,
        finder: Finder,
        requester: Requester,
        state: SessionState,
        clients_tools: Collection[str],
        settings: ChatSettings,
    ) -> None:
        self._finder = finder
        self._requester = requester
        self._state = state
        self._settings = settings
        # A client's own tool hides a skill of the same name.
        self._offered = finder.offered(requester)
        self._views = views = self._offered.views
        self._hidden = views.keys() & clients_tools
        if self._hidden:
            self._views = {name: view for name, view in views.items() if name not in self._hidden}
        # The user's latest request, its best matches, and how many of those were asked for.
        self._latest = ""
        self._found: list[str] = []
        self._found_limit: int | None = None
        self._earlier: list[str] = []
        # Called or found along the way, the latest first. They come on top of the shortlist.
        self._asked_for: list[str] = []
        self.can_find = find_skills.NAME not in views and find_skills.NAME not in clients_tools
        # The version of each skill that the model has seen.
        self.shown: dict[str, Contract] = {}

    async def search(self, messages: Sequence[Message]) -> None:
        """Without a session, only the earlier requests tell which skills are in use."""
        asked = [text_of(message) for message in messages if message["role"] == "user"]
        *earlier, self._latest = asked[-_EARLIER_REQUESTS - 1 :] or [""]
        search = self._finder.index.search
        await self._rank()
        queries = dict.fromkeys([earlier[-1], "\n".join(earlier)] if earlier else ())
        rankings = [await search(query, self._views, _FROM_EARLIER_REQUESTS) for query in queries]
        self._earlier = interleaved(rankings)

    def include(self, names: Sequence[str]) -> None:
        known = [name for name in names if name in self._views]
        self._asked_for = list(dict.fromkeys(known + self._asked_for))

    async def find(self, query: str) -> str:
        skills = self._skills()
        context = await self._finder.context(self._requester, self._offered)
        found = await self._finder.ranked(self._requester, query, skills, self._most_found)
        self.include(found[: self._settings.shortlist])
        names = list(islice(offerable(found, skills, context), self._settings.shortlist))
        return prompt.found_skills(names, skills, context)

    async def prompt_and_tools(
        self, now: datetime, most_tools: int, most_tokens: int | None
    ) -> tuple[str, list[dict[str, Any]]]:
        """The system prompt and the tools, for what the session holds by now."""
        was_cut = len(self._found) == self._found_limit
        if was_cut and self._found_limit != self._most_found:
            # The number of resting skills has changed since the search.
            await self._rank()
        skills, size = self._skills(), self._settings.shortlist
        context = await self._finder.context(self._requester, self._offered)
        names = shortlist(skills, self._found, context, size, self._state.in_use + self._earlier)
        asked_for = list(islice(offerable(self._asked_for, skills, context), 2 * size))
        views = [self._views[name] for name in dict.fromkeys(names + asked_for)]
        contracts = await self._finder.router.show(self._requester, views)
        tools = {contract.name: prompt.as_tool(contract) for contract in contracts}
        can_find = self.can_find and most_tools > 1
        wanted = [name for name in dict.fromkeys(asked_for + names) if name in tools]
        search = prompt.as_tool(find_skills.CONTRACT)

        def rules(offered: Collection[str], small_catalogue: int) -> str:
            return prompt.system_prompt(skills, offered, context, now, small_catalogue)

        places = most_tools - (can_find and len(skills) > most_tools)
        kept = wanted[:places]
        if most_tokens is not None:
            room = most_tokens - window.tokens([rules((), 0), search])
            kept = kept[: _fitting([tools[name] for name in kept], room)]
        self.shown |= {contract.name: contract for contract in contracts if contract.name in kept}
        offered = [tool for name, tool in tools.items() if name in kept]
        if not (can_find and len(kept) < len(skills)):
            return rules(kept, 0), offered
        offered.append(search)
        listed = rules(kept, self._settings.small_catalogue)
        fits = most_tokens is None or window.tokens([listed, offered]) <= most_tokens
        return listed if fits else rules(kept, 0), offered

    async def _rank(self) -> None:
        self._found_limit = most = self._most_found
        self._found = await self._finder.ranked(self._requester, self._latest, self._views, most)

    @property
    def _most_found(self) -> int | None:
        """How many matches fill a shortlist once the resting skills are left out.

        None stands for all: where skills require context, any number of matches may be unusable.
        """
        if self._offered.needs_context:
            return None
        return self._settings.shortlist + len(self._resting())

    def _resting(self) -> list[str]:
        now = time.time()
        return [name for name in self._state.faults if self._state.rests(name, now)]

    def _skills(self) -> Mapping[str, Contract]:
        stable, out = self._offered.stable, self._hidden.union(self._resting())
        return {name: c for name, c in stable.items() if name not in out} if out else stable


def _fitting(tools: Sequence[dict[str, Any]], most_tokens: int) -> int:
    """How many of the first fit. The very first is offered anyway."""
    return max(sum(total <= most_tokens for total in accumulate(map(window.tokens, tools))), 1)
