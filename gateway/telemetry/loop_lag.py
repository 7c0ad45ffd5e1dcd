"""Measures how long the event loop keeps ready work waiting."""

import asyncio
import time
from collections import deque

_EVERY_SECONDS = 0.1
_KEPT_SECONDS = 60


class LoopLag:
    def __init__(self) -> None:
        self._lags = deque([0.0], maxlen=int(_KEPT_SECONDS / _EVERY_SECONDS))

    def worst(self) -> float:
        """In seconds, over about the last minute, so that no scrape misses a stall."""
        return max(self._lags)

    async def watch(self) -> None:
        while True:
            due = time.monotonic() + _EVERY_SECONDS
            await asyncio.sleep(_EVERY_SECONDS)
            self._lags.append(max(time.monotonic() - due, 0))
