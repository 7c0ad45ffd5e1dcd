"""Lets heavy work onto the event loop one piece at a time.

Parsing and validating a large value blocks the loop. If fifty such values arrived together, every
other call would wait for all fifty. So each value waits for its turn, the smallest first, and after
each turn there is a short pause in which light work can run.
"""

import asyncio
import heapq
from itertools import count

from skillway.clock import Clock
from skillway.contracts.limits import KIB
from skillway.tasks import Tasks

_HEAVY_BYTES = 32 * KIB
_HEAVY_SECONDS = 0.003
_LONGEST_PAUSE_SECONDS = 0.05


class Turns:
    """A priority queue of heavy work that waits for the event loop."""

    def __init__(self, tasks: Tasks, clock: Clock) -> None:
        self._tasks = tasks
        self._clock = clock
        self._queue: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = count()
        self._serving = False
        # The skills whose last arguments took long to check, whatever their size.
        self._costly: set[str] = set()

    def is_heavy(self, size: int, skill: str = "") -> bool:
        return size > _HEAVY_BYTES or skill in self._costly

    def note(self, skill: str, seconds: float) -> None:
        if seconds > _HEAVY_SECONDS:
            self._costly.add(skill)
        else:
            self._costly.discard(skill)

    def take(self, size: int) -> asyncio.Future[None]:
        """Queues for a turn, which lasts from this future's completion to the task's next await."""
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._queue, (size, next(self._arrivals), turn))
        if not self._serving:
            self._serving = True
            self._tasks.spawn(self._serve())
        return turn

    async def _serve(self) -> None:
        try:
            while self._queue:
                if (turn := heapq.heappop(self._queue)[2]).cancelled():
                    continue
                started = self._clock.monotonic()
                turn.set_result(None)
                await asyncio.sleep(0)
                if (spent := self._clock.monotonic() - started) > _HEAVY_SECONDS:
                    await asyncio.sleep(min(spent / 2, _LONGEST_PAUSE_SECONDS))
        finally:
            self._serving = False
