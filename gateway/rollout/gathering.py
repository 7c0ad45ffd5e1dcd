"""Gathers a rollout's evidence: all gateways' counts from Consul, and its scores from the store."""

import contextlib
from collections.abc import Sequence

from cachetools import LRUCache

from skillway.clock import Clock
from skillway.contracts.errors import Refusal
from skillway.contracts.route import Route
from skillway.gateway.rollout.evidence import Evidence, evidence_of
from skillway.gateway.rollout.stats import StatsCollector
from skillway.gateway.store.scores import Scores, ScoreSum

# However many scores there are, adding them up takes at most this share of the store's time.
_SHARE_OF_TIME = 0.1


class Gatherer:
    """Builds `Evidence`, and caches the sums of scores to spare the store."""

    def __init__(self, stats: StatsCollector, scores: Scores, clock: Clock) -> None:
        self._stats = stats
        self._scores = scores
        self._clock = clock
        # By rollout id, the sums of its scores and the time at which they expire.
        self._sums: LRUCache[str, tuple[Sequence[ScoreSum], float]] = LRUCache(1000)

    async def evidence(self, members: Sequence[Route]) -> Evidence:
        """Raises `ConsulError`. While the store is down, the scores are those last read."""
        rollout_id, started = members[0].rollout_id, self._clock.monotonic()
        sums, until = self._sums.get(rollout_id, ((), started))
        if started >= until and members[0].canary:
            with contextlib.suppress(Refusal):
                sums = await self._scores.sums(rollout_id, by_skill=len(members) > 1)
            self._sums[rollout_id] = (
                sums,
                started + (self._clock.monotonic() - started) / _SHARE_OF_TIME,
            )
        return evidence_of(members, await self._stats.counts_of(members), sums)
