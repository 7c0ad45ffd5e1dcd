"""The last few minutes' calls of every skill, read from the store and shared by all who ask."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from skillway.clock import Clock
from skillway.contracts.errors import Refusal
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.store.latest_calls import CallEnd, LatestCalls
from skillway.gateway.store.usage import Grouping, Totals, Usage

WINDOW_SECONDS = 300
_CALLS_JUDGED = 20
# A reading is kept ten times as long as it took, so that a busy log costs a tenth of a core.
_CACHE_COST_FACTOR, _LEAST_CACHE_SECONDS, _MOST_CACHE_SECONDS = 10, 1, 15


@dataclass(frozen=True, slots=True)
class Recent:
    # By skill. None if the store could not be read.
    totals: Mapping[str | None, Totals] | None = None
    # Only for skills that have had errors.
    ends: Mapping[str, Sequence[CallEnd]] = field(default_factory=dict)


class RecentCalls:
    def __init__(
        self, catalogue: Catalogue, usage: Usage, latest: LatestCalls, clock: Clock
    ) -> None:
        self._catalogue = catalogue
        self._usage = usage
        self._latest = latest
        self._clock = clock
        self._recent = Recent()
        self._stale_at = -math.inf
        self._reading = asyncio.Lock()

    async def get(self) -> Recent:
        async with self._reading:
            if (began := self._clock.monotonic()) >= self._stale_at:
                self._recent = await self._read()
                now = self._clock.monotonic()
                kept = max(_LEAST_CACHE_SECONDS, _CACHE_COST_FACTOR * (now - began))
                self._stale_at = now + min(kept, _MOST_CACHE_SECONDS)
            return self._recent

    async def _read(self) -> Recent:
        since = self._clock.time() - WINDOW_SECONDS
        try:
            found = await self._usage.totals(Grouping.SKILL, ["*"], since)
            totals = {skill: own for (skill,), own in found.items()}
            failing = [s for s in self._catalogue.snapshot if s in totals and totals[s].errors]
            return Recent(totals, await self._latest.of(failing, since, _CALLS_JUDGED))
        except Refusal:
            return Recent()
