"""Counts what this gateway sees of each rollout, and shares the counts through Consul."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from skillway.clock import Clock
from skillway.contracts import documents
from skillway.contracts.rollout import Source
from skillway.contracts.route import Route, members_of
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.count_store import CountStore
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.rollout.counts import Counts, Tallies
from skillway.gateway.rollout.observation import count_call, count_trial
from skillway.gateway.rollout.sending_back import follow_session
from skillway.gateway.rollout.shadow import Shadow
from skillway.gateway.rollout.transitions import rollout_of
from skillway.gateway.rollout.watch import Watch
from skillway.gateway.store.sent_back import SentBack
from skillway.gateway.store.sessions import Pin
from skillway.gateway.upstream.balancer import Balancer

# Unchanged counts are written again after this long, in case Consul has lost them.
_REFRESH_SECONDS = 10


@dataclass(slots=True)
class Followed:
    """A rollout that is under way, or whose promotion is being watched."""

    members: Sequence[Route]
    tallies: Tallies
    watch: Watch = field(default_factory=Watch)

    @property
    def key(self) -> str:
        """The key of the rollout's counts in Consul. No skill is in two rollouts at once."""
        return self.members[0].skill


class StatsCollector:
    """Keeps a tally for each rollout that is active or watched, and feeds every call to it."""

    def __init__(
        self,
        catalogue: Catalogue,
        balancer: Balancer,
        store: CountStore,
        shadow: Shadow,
        sent_back: SentBack,
        clock: Clock,
    ) -> None:
        self._catalogue = catalogue
        self._balancer = balancer
        self._store = store
        self._shadow = shadow
        self._sent_back = sent_back
        self._clock = clock
        # `followed` is keyed by rollout id.
        self.followed: dict[str, Followed] = {}
        self._by_skill: dict[str, tuple[Route, Followed]] = {}
        self._published: dict[str, tuple[bytes, float]] = {}
        catalogue.subscribe(self._follow)
        self._follow(set(catalogue.routes))

    def of_skill(self, skill: str) -> Followed | None:
        return self._by_skill[skill][1] if skill in self._by_skill else None

    def observe(self, record: CallRecord) -> None:
        skill = record.call.skill
        if skill not in self._by_skill or record.call.purpose.is_trial:
            return
        route, followed = self._by_skill[skill]
        rollout, tallies = rollout_of(route), followed.tallies.of(skill)
        if not rollout.active:
            followed.watch.observe(record, tallies[-1].events)
        elif not rollout.shadowing:
            follow_session(self._sent_back, route, record, tallies[0].events)
            if rollout.source is Source.LIVE:
                count_call(tallies, rollout, record)
            elif (
                record.plan
                and record.plan.contract.version == rollout.canary
                and not record.plan.draw.named
            ):
                # The callers named by `first` are not a fair sample, so their calls are not
                # compared with the stable version's.
                count_trial(tallies, rollout, record)
        elif candidate := self._catalogue.contract(skill, rollout.canary):
            self._shadow.copy(tallies, rollout, candidate, record)

    def observe_pins(self, pins: Mapping[str, Pin]) -> None:
        """A session that is shown several of a rollout's skills counts once."""
        shown = {}
        for skill in sorted(pins.keys() & self._by_skill.keys()):
            route, followed = self._by_skill[skill]
            rollout, pin = rollout_of(route), pins[skill]
            if pin.revision >= rollout.step_revision:
                shown[route.rollout_id] = followed, pin.version == rollout.canary
        for followed, canary in shown.values():
            followed.tallies.pooled.events["shown_canary" if canary else "shown_stable"] += 1

    async def counts_of(self, members: Sequence[Route]) -> list[Counts]:
        """The counts of all gateways, including those that have stopped."""
        published = []
        for document in await self._store.of_others(members[0].skill):
            with contextlib.suppress(documents.Unreadable):
                published.append(documents.decode("counts", document, Counts))
        if followed := self.followed.get(members[0].rollout_id):
            published.append(self._counts(followed))
        rollout = rollout_of(members[0])
        if rollout.active and rollout.source is Source.REPLAY:
            # A gateway that takes over replays the same calls, which must not count twice.
            current = (counts for counts in published if counts.window == rollout.window)
            return sorted(current, key=_replay_progress)[-1:]
        return published

    async def publish(self) -> None:
        own = {followed.key: followed for followed in self.followed.values()}
        for key in sorted(self._published.keys() - own.keys()):
            await self._store.clear(key)
            del self._published[key]
        for key, followed in own.items():
            document, now = (
                documents.encode("counts", self._counts(followed)),
                self._clock.monotonic(),
            )
            last, at = self._published.get(key, (b"", 0))
            if document != last or now - at > _REFRESH_SECONDS:
                await self._store.publish(key, document)
                self._published[key] = document, now

    def _counts(self, followed: Followed) -> Counts:
        in_flight = dict.fromkeys(("in_flight_canary", "in_flight_stable"), 0)
        for route in followed.members:
            rollout = rollout_of(route)
            for name, version in zip(in_flight, (rollout.canary, rollout.stable), strict=True):
                contract = self._catalogue.contract(route.skill, version)
                backends = self._balancer.backends(contract) if contract and rollout.active else ()
                in_flight[name] += sum(backend.drawn.in_flight for backend in backends)
        for name, count in in_flight.items():
            followed.tallies.pooled.events[name] = count
        return followed.tallies.counts()

    def _follow(self, skills: set[str]) -> None:
        routes = self._catalogue.routes
        if all(
            routes.get(skill) is self._by_skill[skill][0]
            for skill in skills & self._by_skill.keys()
        ) and not any(
            _is_followed(routes[skill])
            for skill in (skills & routes.keys()) - self._by_skill.keys()
        ):
            return
        before, self.followed = self.followed, {}
        for skill in sorted((skills | self._by_skill.keys()) & routes.keys()):
            if _is_followed(route := routes[skill]) and route.rollout_id not in self.followed:
                members = list(filter(_is_followed, members_of(route, routes)))
                rollout, known = rollout_of(members[0]), before.get(route.rollout_id)
                if known is None or known.tallies.pooled.window != rollout.window:
                    known = Followed(members, Tallies(rollout.window, rollout.size))
                known.members = members
                self.followed[route.rollout_id] = known
        self._by_skill = {
            r.skill: (r, each) for each in self.followed.values() for r in each.members
        }


def _replay_progress(counts: Counts) -> tuple[int, int]:
    return counts.events.get("replay_done", 0), counts.events.get("compared", 0)


def _is_followed(route: Route) -> bool:
    return bool(route.rollout and (route.rollout.active or route.rollout.watch_until))
