"""Each skill's health, shares and recent calls, for the console and `skillway skills`."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from skillway.clock import Clock
from skillway.contracts.contract import Effect
from skillway.contracts.errors import Code
from skillway.contracts.route import Weights
from skillway.contracts.times import IsoTime, iso_time
from skillway.discovery.snapshot import SkillView
from skillway.gateway.access.identity import Identity
from skillway.gateway.control.recent_calls import WINDOW_SECONDS, Recent, RecentCalls
from skillway.gateway.routing.health import LOSS_SECONDS, HealthFacts, HealthState, health_of
from skillway.gateway.routing.router import Router
from skillway.gateway.routing.shares import Shares
from skillway.gateway.store.database import Database
from skillway.gateway.store.latest_calls import CallEnd
from skillway.gateway.store.usage import Totals
from skillway.gateway.upstream.balancer import Balancer
from skillway.tasks import Outage

_YIELD_EVERY = 64
# Calls are still refused for up to this long after the store is back.
_STORE_NOTICED_SECONDS = 1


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
    store_up: bool
    consul_up: bool
    skills: list[SkillHealth]


@dataclass(frozen=True, slots=True)
class HealthReporter:
    """Combines this gateway's view of instances with all gateways' calls from the store."""

    _router: Router
    _balancer: Balancer
    _recent: RecentCalls
    _database: Database
    _consul_outage: Outage
    _clock: Clock

    async def report(self, identity: Identity, skill: str | None) -> HealthReport:
        """Covers the skills that the identity may call. An unknown `skill` gives no rows."""
        recent, skills = await self._recent.get(), []
        store_up = not self._database.outage.active
        views = [view for view in self._router.visible(identity) if skill in (None, view.name)]
        for number, view in enumerate(views, 1):
            if number % _YIELD_EVERY == 0:
                await asyncio.sleep(0)
            skills.append(self._health(view, recent, store_up))
        return HealthReport(WINDOW_SECONDS, store_up, not self._consul_outage.active, skills)

    def _health(self, view: SkillView, recent: Recent, store_up: bool) -> SkillHealth:
        name, shares, now = view.name, self._router.shares(view), self._clock.time()
        losses = {version: self._balancer.losses.of(name, version) for version in view.contracts}
        ends = recent.ends.get(name, ())
        serving = (view.contracts[version] for version in shares.sessions)
        facts = HealthFacts(
            view.route,
            shares,
            self._router.stand_in(name),
            {v: [b.state for b in self._balancer.backends(c)] for v, c in view.contracts.items()},
            {v: sum(now - loss.at < LOSS_SECONDS for loss in lost) for v, lost in losses.items()},
            self._still_telling(view, shares, ends) if ends else (),
            lacks_store=not store_up and any(c.effect != Effect.READ or c.confirm for c in serving),
        )
        health = health_of(facts)
        totals = None if recent.totals is None else recent.totals.get(name, Totals())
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

    def _still_telling(
        self, view: SkillView, shares: Shares, ends: Sequence[CallEnd]
    ) -> list[CallEnd]:
        """Leaves out the calls from before something that may have cured the skill."""
        came_up: dict[str | None, float] = {v: self._came_up(view, v) for v in view.contracts}
        since = max(
            view.route.change.at if view.route else 0,
            *(came_up[version] for version in shares.sessions),
            0,
        )
        store_back = self._clock.time() - self._database.since_outage + _STORE_NOTICED_SECONDS
        return [
            end
            for end in ends
            if end.at >= max(since, came_up.get(end.version, 0))
            and not (end.outcome == Code.UNAVAILABLE and end.at < store_back)
        ]

    def _came_up(self, view: SkillView, version: str) -> float:
        """When the version last gained an instance, or one of its instances recovered."""
        backends = self._balancer.backends(view.contracts[version])
        recovered = (backend.channel.recovered_at for backend in backends if backend.healthy)
        return max((view.gained_at.get(version, 0), *recovered))
