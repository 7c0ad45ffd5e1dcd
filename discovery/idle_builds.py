"""Tracks which builds are out of use, and since when. No I/O.

Each gateway tracks this for itself, from the same routes and instances, and starts from the times
in the store. So gateways differ by minutes at most. A gateway stops restoring a build a day before
it would forget that build, so it never writes back what another gateway has just forgotten.
"""

from collections.abc import Collection, Iterable, Mapping

from skillway.clock import Clock
from skillway.contracts.route import Route
from skillway.contracts.versions import build_of, major_of

_DAY_SECONDS = 24 * 3600
KEPT_DAYS = 30


class IdleBuilds:
    """A build is idle while it has no instance and its skill's route does not need it."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._since: dict[str, Mapping[str, float]] = {}

    def of(self, skill: str) -> Mapping[str, float]:
        """For each idle build of the skill, the Unix time at which it became idle."""
        return self._since.get(skill, {})

    def skills(self) -> list[str]:
        return sorted(self._since)

    def remember(self, skill: str, since: Mapping[str, float]) -> None:
        self._since[skill] = {**self.of(skill), **since}

    def update(
        self, skill: str, known: Iterable[str], running: Collection[str], route: Route | None
    ) -> None:
        needed, before, now = _needed_by(route), self.of(skill), self._clock.time()
        idle = [v for v in known if build_of(v) and v not in running and v not in needed]
        if idle:
            self._since[skill] = {version: before.get(version, now) for version in idle}
        else:
            self._since.pop(skill, None)

    def expired(self, skill: str) -> set[str]:
        """The builds that are due to be forgotten."""
        latest = self._clock.time() - KEPT_DAYS * _DAY_SECONDS
        return {version for version, since in self.of(skill).items() if since <= latest}

    def is_expiring(self, skill: str, version: str) -> bool:
        """Whether the build is so long idle that another gateway may have forgotten it."""
        since = self.of(skill).get(version)
        return since is not None and self._clock.time() - since >= (KEPT_DAYS - 1) * _DAY_SECONDS


def _needed_by(route: Route | None) -> set[str | None]:
    if route is None:
        return set()
    # A caller that asks for an earlier major version gets its last stable release.
    last_stable = {int(major_of(version)): version for version in route.former}
    weighted = {int(major_of(version)) for version in route.weights}
    fallbacks = (
        version
        for major, version in last_stable.items()
        if major < int(major_of(route.stable)) and major not in weighted
    )
    return {*route.weights, route.canary, *fallbacks}
