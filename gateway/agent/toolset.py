"""Decides what a model is offered at each step of one answer.

Chat sends the model the result of `Toolset.select`, and `explain` reads its reasons from the same
result. So the two cannot disagree.
"""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, islice
from typing import Any

from skillway.contracts.contract import Contract
from skillway.gateway.agent import find_skills, prompt, window
from skillway.gateway.agent.finder import Finder
from skillway.gateway.agent.ledger import SessionState
from skillway.gateway.agent.model.reply import Message, text_of
from skillway.gateway.agent.request import MOST_TOOLS
from skillway.gateway.agent.search.ranking import Ranking
from skillway.gateway.agent.settings import ChatSettings
from skillway.gateway.agent.shortlist import (
    Place,
    Source,
    candidates,
    interleaved,
    offerable,
    places,
)
from skillway.gateway.calls.call import Requester

_EARLIER_REQUESTS = 8
_FROM_EARLIER_REQUESTS = 2


@dataclass(frozen=True, slots=True)
class Selection:
    """What one request to the model offers, with the facts that decided it."""

    system_prompt: str
    # In OpenAI's form, with `find_skills` if it is offered.
    tools: list[dict[str, Any]]
    # The skills among those tools, each in the version that the model is shown.
    offered: Mapping[str, Contract]
    # The skills that won a place. One that is not offered had no room, or no version to show.
    places: Mapping[str, Place]
    without_room: Collection[str]
    # The skills that competed for a place: those that could be offered and are not resting.
    eligible: Mapping[str, Contract]
    resting: Collection[str]
    # The names that the session holds.
    context: Collection[str]
    # Whether the system prompt has a line on each eligible skill that is not offered.
    names_others: bool


class Toolset:
    """The skills on offer during one answer. Call `search` once, then `select` for each step."""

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
        self._offered = finder.offered(requester)
        self._views = views = self._offered.views
        self._most_tools = MOST_TOOLS - len(clients_tools)
        # A client's own tool hides a skill of the same name.
        self._hidden = views.keys() & clients_tools
        if self._hidden:
            self._views = {name: view for name, view in views.items() if name not in self._hidden}
        # The matches for the user's latest message, and the best ones for the earlier messages.
        self.ranking = Ranking()
        self._earlier: list[str] = []
        # Skills that the model has called or found, the latest first. They add to the shortlist.
        self._asked_for: list[str] = []
        self.can_find = find_skills.NAME not in views and find_skills.NAME not in clients_tools
        # The version of each skill that the model has seen.
        self.shown: dict[str, Contract] = {}

    async def search(self, messages: Sequence[Message]) -> None:
        """Searches for earlier messages too: without a session, only they show what is in use."""
        asked = [text_of(message) for message in messages if message["role"] == "user"]
        *earlier, latest = asked[-_EARLIER_REQUESTS - 1 :] or [""]
        self.ranking = await self._finder.rank(self._requester, latest, self._views)
        search = self._finder.index.search
        queries = dict.fromkeys([earlier[-1], "\n".join(earlier)] if earlier else ())
        rankings = [await search(query, self._views, _FROM_EARLIER_REQUESTS) for query in queries]
        self._earlier = list(dict.fromkeys(interleaved(rankings)))

    def include(self, names: Sequence[str]) -> None:
        """Offers these skills from the next step on, in addition to the shortlist."""
        known = [name for name in names if name in self._views]
        self._asked_for = list(dict.fromkeys(known + self._asked_for))

    async def find(self, query: str) -> str:
        """Answers the model's call of `find_skills`."""
        resting, size = self._resting(), self._settings.shortlist
        skills = self._eligible(resting)
        context = await self._finder.context(self._requester, self._offered)
        ranking = await self._finder.rank(self._requester, query, skills)
        found = ranking.best(skills, self._matches_needed(resting))
        self.include(found[:size])
        best = islice(offerable(candidates(found, Source.SEARCH), skills, context), size)
        return prompt.found_skills([place.name for place in best], skills, context)

    async def select(
        self, now: datetime, context_tokens: int | None, clients_part: Any = ([], [])
    ) -> Selection:
        """Chooses the tools for the next step, by what the session holds now.

        If the model's context size is known, the system prompt and all tools get half of it.
        `clients_part` is the client's own instructions and tools, which count toward that half.
        """
        resting, size = self._resting(), self._settings.shortlist
        skills = self._eligible(resting)
        context = await self._finder.context(self._requester, self._offered)
        found = self.ranking.best(self._views, self._matches_needed(resting))
        shortlisted = places(skills, found, context, size, self._state.in_use + self._earlier)
        wanted = candidates(self._asked_for, Source.ASKED_FOR)
        asked_for = list(islice(offerable(wanted, skills, context), 2 * size))
        placed = {place.name: place for place in shortlisted + asked_for}
        shown = await self._finder.show(self._requester, [self._views[name] for name in placed])
        contracts = {contract.name: contract for contract in shown}
        tools = {name: prompt.as_tool(contract) for name, contract in contracts.items()}
        search = prompt.as_tool(find_skills.CONTRACT)

        def rules(offered: Collection[str], small_catalogue: int) -> str:
            return prompt.system_prompt(skills, offered, context, now, small_catalogue)

        # Where not all tools fit, those that the model asked for are kept first.
        by_priority = dict.fromkeys(place.name for place in asked_for + shortlisted)
        can_find = self.can_find and self._most_tools > 1
        most_skills = self._most_tools - (can_find and len(skills) > self._most_tools)
        kept = [name for name in by_priority if name in tools][:most_skills]
        most_tokens = context_tokens // 2 - window.tokens(clients_part) if context_tokens else None
        if most_tokens is not None:
            room = most_tokens - window.tokens([rules((), 0), search])
            kept = kept[: _fitting([tools[name] for name in kept], room)]
        offered = {name: contract for name, contract in contracts.items() if name in kept}
        self.shown |= offered

        sent, small, names_others = [tools[name] for name in offered], 0, False
        if can_find and len(kept) < len(skills):
            sent.append(search)
            small = self._settings.small_catalogue
            names_others = len(skills) <= small
        system = rules(kept, small)
        if most_tokens is not None and window.tokens([system, sent]) > most_tokens:
            system, names_others = rules(kept, 0), False
        without_room = contracts.keys() - offered.keys()
        return Selection(
            system, sent, offered, placed, without_room, skills, resting, context, names_others
        )

    def _matches_needed(self, resting: Collection[str]) -> int | None:
        """How many matches fill a shortlist once the resting skills are left out.

        None stands for all: where skills require context, any number of matches may be unusable.
        """
        return None if self._offered.needs_context else self._settings.shortlist + len(resting)

    def _resting(self) -> list[str]:
        now = time.time()
        return [name for name in self._state.faults if self._state.rests(name, now)]

    def _eligible(self, resting: Collection[str]) -> Mapping[str, Contract]:
        stable, out = self._offered.stable, self._hidden.union(resting)
        return {name: c for name, c in stable.items() if name not in out} if out else stable


def _fitting(tools: Sequence[dict[str, Any]], most_tokens: int) -> int:
    """How many of the tools fit, counted from the first. At least one is always offered."""
    return max(sum(total <= most_tokens for total in accumulate(map(window.tokens, tools))), 1)
