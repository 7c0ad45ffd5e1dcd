"""Throttles a call's progress reports, which may come from any thread and at any rate."""

import asyncio
from collections import deque

from skillway.contracts.job import Progress, ProgressSink

# Of the reports within one interval, only the latest few are passed on.
_INTERVAL_SECONDS, _MOST_AT_ONCE = 0.1, 8


class ProgressRelay:
    """Gives a `with` block a thread-safe sink, and flushes the last reports at its end."""

    def __init__(self, sink: ProgressSink) -> None:
        self._sink = sink
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[Progress] = deque(maxlen=_MOST_AT_ONCE)
        self._scheduled = False
        self._open = True

    def __enter__(self) -> ProgressSink:
        return self._report

    def __exit__(self, *_: object) -> None:
        self._pass_on()
        self._open = False

    def _report(self, progress: Progress) -> None:
        self._waiting.append(progress)
        if self._open and not self._scheduled:
            self._scheduled = True
            self._loop.call_soon_threadsafe(self._tick)

    def _tick(self) -> None:
        self._scheduled = False
        if self._open and self._waiting:
            self._scheduled = True
            self._pass_on()
            self._loop.call_later(_INTERVAL_SECONDS, self._tick)

    def _pass_on(self) -> None:
        for _ in range(len(self._waiting)):
            self._sink(self._waiting.popleft())
