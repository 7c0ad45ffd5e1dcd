"""What a rollout's decision depends on besides its evidence."""

from collections.abc import Sequence
from dataclasses import dataclass

from skillway.clock import Clock
from skillway.contracts.route import Route
from skillway.gateway.routing.router import Router
from skillway.gateway.upstream.balancer import Balancer


@dataclass(frozen=True, slots=True)
class Conditions:
    """The state of the two versions of one skill in a rollout."""

    skill: str
    canary: str
    stable: str
    # Copied from the route, so it may hold `EVERY_VERSION`.
    disabled: frozenset[str] = frozenset()
    stable_serves: bool = True
    # Unix time since which the canary has had no healthy instance, while the stable version has.
    canary_absent_since: float | None = None
    # The version that stands in for the route's stable one, which may be the canary.
    stand_in: str | None = None


class ConditionsReader:
    """Reads `Conditions` from the balancer and router, and times each canary's absence."""

    def __init__(self, balancer: Balancer, router: Router, clock: Clock) -> None:
        self._balancer = balancer
        self._router = router
        self._clock = clock
        self._absent: dict[str, tuple[float, float]] = {}

    def read(self, members: Sequence[Route]) -> list[Conditions]:
        """An absence is timed from the first read that finds it."""
        return [self._read(route) for route in members]

    def _read(self, route: Route) -> Conditions:
        skill, rollout, absent_since = route.skill, route.rollout, None
        assert rollout
        stable_serves = self._balancer.serves(skill, rollout.stable)
        started_at, since = self._absent.pop(skill, (None, 0))
        if stable_serves and not self._balancer.serves(skill, rollout.canary):
            absent_since = since if started_at == rollout.started_at else self._clock.time()
            self._absent[skill] = rollout.started_at, absent_since
        stand_in = self._router.stand_in(skill)
        version = stand_in.contract.version if stand_in else None
        return Conditions(
            skill,
            rollout.canary,
            rollout.stable,
            route.disabled,
            stable_serves,
            absent_since,
            version,
        )
