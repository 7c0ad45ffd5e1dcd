"""Runs chat's own choice of tools for one text, and reports on each skill.

Nothing is changed by asking. The `Finder` that this is given has a `dry_pinning`, a session's state
and context are only read, and the model server is not contacted.
"""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, count
from typing import Annotated

from msgspec import Meta

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.snapshot import Snapshot
from skillway.gateway.access import rules
from skillway.gateway.access.identity import Identity
from skillway.gateway.agent.explain.reasons import OfferReason, Reasons
from skillway.gateway.agent.explain.subject import may_see
from skillway.gateway.agent.finder import Finder
from skillway.gateway.agent.memory import Memory
from skillway.gateway.agent.settings import ChatSettings
from skillway.gateway.agent.toolset import Toolset
from skillway.gateway.calls.call import Requester


@dataclass(frozen=True, slots=True)
class ExplainedSkill:
    """Whether a model would be offered one skill, and why."""

    name: str
    version: Annotated[
        str | None,
        Meta(description="The version shown. Null if it is not offered, or chance would decide."),
    ]
    offered: bool
    reason: OfferReason
    message: str
    rank: Annotated[
        int | None, Meta(description="From 1, among the matches that the caller could be offered.")
    ]
    score: Annotated[float | None, Meta(description="The search's score. Null without a match.")]


@dataclass(frozen=True, slots=True)
class Explanation:
    """What a model would be offered at the start of a chat."""

    caller: str
    user: str | None
    shortlist: Annotated[int, Meta(description="How many skills are offered at most.")]
    skills: Annotated[
        Sequence[ExplainedSkill], Meta(description="Offered skills, then the nearest misses.")
    ]
    omitted: Annotated[int, Meta(description="How many more rows there are past `limit`.")]


@dataclass(frozen=True, slots=True)
class Explainer:
    """Answers `skillway explain`."""

    _finder: Finder
    _memory: Memory
    _catalogue: Catalogue
    _settings: ChatSettings
    # The size of the model's context, if a chat has found it to be limited.
    _context_tokens: Callable[[], int | None]

    async def explain(
        self,
        asker: Requester,
        subject: Identity,
        session: str | None,
        text: str,
        skill: str | None,
        limit: int,
    ) -> Explanation:
        """For a chat of `subject` with this one message, and the skills that `asker` may see."""
        router = self._finder.router
        messages = [{"role": "user", "content": text}]
        state = (await self._memory.recall(Requester(subject, session), messages)).state
        # As in chat, a request without a session gets a new one.
        requester = Requester(subject, session or secrets.token_hex(16))

        await asker.allowance.turn(router.listing_bytes)
        snapshot, ranked_among = self._catalogue.snapshot, router.offered(subject).views
        if skill:
            _require_known(asker.identity, skill, snapshot)
        toolset = Toolset(self._finder, requester, state, (), self._settings)
        await toolset.search(messages)
        selection = await toolset.select(datetime.now(asker.time_zone), self._context_tokens())

        await asker.allowance.turn(router.listing_bytes)
        matches = {match.name: match for match in toolset.ranking.matches()}
        ranks = dict(zip(filter(ranked_among.__contains__, matches), count(1)))
        visible = {name for name in snapshot if may_see(asker.identity, name)}
        in_order = chain(selection.offered, selection.places, matches, sorted(visible))
        wanted = [skill] if skill else dict.fromkeys(in_order)
        names = [name for name in wanted if name in visible]
        size = self._settings.shortlist
        reasons = Reasons(subject, selection, size, visible)

        def row(name: str) -> ExplainedSkill:
            view, match, rank = snapshot[name], matches.get(name), ranks.get(name)
            reason, message = reasons.of(name, router.withheld(view), match, rank)
            shown = selection.offered.get(name)
            known = shown and (session or not router.is_drawn(subject, view))
            version = shown.version if shown and known else None
            score = round(match.score, 3) if match else None
            return ExplainedSkill(name, version, bool(shown), reason, message, rank, score)

        rows = list(map(row, names[:limit]))
        return Explanation(subject.caller, subject.user, size, rows, len(names) - len(rows))


def _require_known(asker: Identity, skill: str, snapshot: Snapshot) -> None:
    """For a skill that the asker may not see, the refusal is the same whether or not it exists."""
    if not may_see(asker, skill):
        raise rules.not_allowed(asker, skill, "")
    if skill not in snapshot:
        message = f"There is no skill {skill[:80]!r}. Check its name, and that it is being served."
        raise Refusal(Code.UNKNOWN_SKILL, Stage.ROUTE, message)
