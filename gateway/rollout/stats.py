"""Counts what this gateway sees of each rollout, and shares the counts through Consul."""

import contextlib
from collections.abc import Mapping

from skillway.clock import Clock
from skillway.contracts import documents
from skillway.contracts.rollout import Rollout
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.count_store import CountStore
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.rollout.counts import Counts, Tally, total
from skillway.gateway.rollout.evidence import Evidence
from skillway.gateway.rollout.observation import count_call
from skillway.gateway.rollout.shadow import Shadow
from skillway.gateway.store.sessions import Pin
from skillway.gateway.upstream.balancer import Balancer

# Unchanged counts are written again after this long, in case Consul has lost them.
_REFRESH_SECONDS = 10


class StatsCollector:
    def __init__(
        self,
        catalogue: Catalogue,
        balancer: Balancer,
        store: CountStore,
        shadow: Shadow,
        clock: Clock,
    ) -> None:
        self._catalogue = catalogue
        self._balancer = balancer
        self._store = store
        self._shadow = shadow
        self._clock = clock
        self._watched: dict[str, tuple[Rollout, Tally]] = {}
        self._published: dict[str, tuple[bytes, float]] = {}
        catalogue.subscribe(self._follow)
        self._follow(set(catalogue.routes))

    @property
    def rollouts(self) -> dict[str, Rollout]:
        """The active ones, by skill."""
        return {skill: rollout for skill, (rollout, _) in self._watched.items()}

    def observe(self, record: CallRecord) -> None:
        if not (watched := self._watched.get(record.call.skill)):
            return
        rollout, tally = watched
        if not rollout.shadowing:
            count_call(tally, rollout, record)
        elif candidate := self._catalogue.contract(record.call.skill, rollout.canary):
            self._shadow.copy(tally, rollout, candidate, record)

    def observe_pins(self, pins: Mapping[str, Pin]) -> None:
        for skill in pins.keys() & self._watched.keys():
            (rollout, tally), pin = self._watched[skill], pins[skill]
            if pin.revision >= rollout.step_revision:
                tally.events[
                    "shown_canary" if pin.version == rollout.canary else "shown_stable"
                ] += 1

    async def evidence(self, skill: str, rollout: Rollout) -> Evidence:
        """From all gateways, living or not."""
        published = []
        for document in await self._store.of_others(skill):
            with contextlib.suppress(documents.Unreadable):
                published.append(documents.decode("counts", document, Counts))
        if skill in self._watched:
            published.append(self._counts(skill))
        return Evidence(rollout, total([c for c in published if c.window == rollout.window]))

    async def publish(self) -> None:
        for skill in sorted(self._published.keys() - self._watched.keys()):
            await self._store.clear(skill)
            del self._published[skill]
        for skill, counts in [(skill, self._counts(skill)) for skill in self._watched]:
            document, now = documents.encode("counts", counts), self._clock.monotonic()
            last, at = self._published.get(skill, (b"", 0))
            if document != last or now - at > _REFRESH_SECONDS:
                await self._store.publish(skill, document)
                self._published[skill] = document, now

    def _counts(self, skill: str) -> Counts:
        rollout, tally = self._watched[skill]
        for arm, version in (("canary", rollout.canary), ("stable", rollout.stable)):
            contract = self._catalogue.contract(skill, version)
            backends = self._balancer.backends(contract) if contract else ()
            tally.events[f"in_flight_{arm}"] = sum(backend.drawn.in_flight for backend in backends)
        return tally.counts()

    def _follow(self, skills: set[str]) -> None:
        for skill in sorted(skills):
            route, before = self._catalogue.routes.get(skill), self._watched.pop(skill, None)
            if route and (rollout := route.rollout) and rollout.active:
                same_step = before and before[1].window == rollout.window
                tally = before[1] if before and same_step else Tally(rollout.window)
                self._watched[skill] = rollout, tally
