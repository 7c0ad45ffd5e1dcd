"""Each skill's health, shares and recent calls, for the console and `skillway skills`."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from skillway.clock import Clock
from skillway.contracts.errors import Refusal
from skillway.contracts.route import Weights
from skillway.contracts.times import IsoTime, iso_time
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.snapshot import SkillView
from skillway.gateway.access.identity import Identity
from skillway.gateway.routing.health import LOSS_SECONDS, HealthFacts, HealthState, health_of
from skillway.gateway.routing.router import Router
from skillway.gateway.store.latest_calls import CallEnd, LatestCalls
from skillway.gateway.store.usage import Grouping, Totals, Usage
from skillway.gateway.upstream.balancer import Balancer

WINDOW_SECONDS = 300
_CALLS_JUDGED = 20
_MOST_SKILLS_SAMPLED = 500
# Counts are cached for at least this many seconds, and for this many times as long as they took to
# read.
_CACHE_SECONDS, _CACHE_COST_FACTOR = 1, 10
_YIELD_EVERY = 64


@dataclass(frozen=True, slots=True)
class LostInstance:
    """An instance that died in the last day, and has not been replaced."""

    version: str
    address: str
    at: IsoTime


@dataclass(frozen=True, slots=True)
class SkillHealth:
    """`calls` and `errors` cover all gateways, and are null while the store cannot be read."""

    name: str
    state: HealthState
    cause: str
    shares: Annotated[
        Weights, Meta(description="By version, its per cent now of calls that name no version.")
    ]
    session_shares: Annotated[Weights, Meta(description="The same for new sessions.")]
    lost: list[LostInstance]
    calls: int | None
    errors: int | None


@dataclass(frozen=True, slots=True)
class HealthReport:
    """The health of each skill, with its calls in the last `seconds`."""

    seconds: int
    skills: list[SkillHealth]


@dataclass(frozen=True, slots=True)
class _Recent:
    totals: Mapping[tuple[str | None, ...], Totals] | None = None
    # Only for skills that have had errors.
    ends: Mapping[str, Sequence[CallEnd]] = field(default_factory=dict)
    stale_at: float = -math.inf


class HealthReporter:
    """Combines this gateway's view of instances with all gateways' calls from the store."""

    def __init__(
        self,
        catalogue: Catalogue,
        router: Router,
        balancer: Balancer,
        usage: Usage,
        latest: LatestCalls,
        clock: Clock,
    ) -> None:
        self._catalogue = catalogue
        self._router = router
        self._balancer = balancer
        self._usage = usage
        self._latest = latest
        self._clock = clock
        self._recent = _Recent()
        self._reading = asyncio.Lock()

    async def report(self, identity: Identity, skill: str | None) -> HealthReport:
        """Covers the skills that the identity may call. An unknown `skill` gives no rows."""
        recent, skills = await self._recent_calls(), []
        views = [view for view in self._router.visible(identity) if skill in (None, view.name)]
        for number, view in enumerate(views, 1):
            if number % _YIELD_EVERY == 0:
                await asyncio.sleep(0)
            skills.append(self._health(view, recent))
        return HealthReport(WINDOW_SECONDS, skills)

    def _health(self, view: SkillView, recent: _Recent) -> SkillHealth:
        name, shares, now = view.name, self._router.shares(view), self._clock.time()
        losses = {version: self._balancer.losses.of(name, version) for version in view.contracts}
        ends = recent.ends.get(name, ())
        changed_at = self._changed_at(view) if ends else 0
        facts = HealthFacts(
            view.route,
            shares,
            self._router.stand_in(name),
            {v: [b.state for b in self._balancer.backends(c)] for v, c in view.contracts.items()},
            {v: sum(now - loss.at < LOSS_SECONDS for loss in lost) for v, lost in losses.items()},
            [end for end in ends if end.at >= changed_at],
        )
        health = health_of(facts)
        totals = None if recent.totals is None else recent.totals.get((name,), Totals())
        return SkillHealth(
            name,
            health.state,
            health.cause,
            shares.calls,
            shares.sessions,
            [
                LostInstance(version, loss.instance.address, iso_time(loss.at))
                for version, lost in losses.items()
                for loss in lost
            ],
            totals.calls if totals else None,
            totals.errors if totals else None,
        )

    def _changed_at(self, view: SkillView) -> float:
        """The last time that the route changed or an instance came up. Older calls are ignored."""
        offset = self._clock.time() - self._clock.monotonic()
        backends = (b for c in view.contracts.values() for b in self._balancer.backends(c))
        came_up = (backend.channel.since + offset for backend in backends if backend.healthy)
        return max((view.route.change.at if view.route else 0, *came_up))

    async def _recent_calls(self) -> _Recent:
        async with self._reading:
            if (began := self._clock.monotonic()) >= self._recent.stale_at:
                self._recent = await self._read(began)
            return self._recent

    async def _read(self, began: float) -> _Recent:
        since = self._clock.time() - WINDOW_SECONDS
        try:
            totals = await self._usage.totals(Grouping.SKILL, ["*"], since)
            known = self._catalogue.snapshot
            sampled = [s for (s,), own in totals.items() if own.errors and s and s in known]
            ends = await self._latest.of(sampled[:_MOST_SKILLS_SAMPLED], since, _CALLS_JUDGED)
        except Refusal:
            return _Recent()
        now = self._clock.monotonic()
        return _Recent(totals, ends, now + max(_CACHE_SECONDS, _CACHE_COST_FACTOR * (now - began)))
