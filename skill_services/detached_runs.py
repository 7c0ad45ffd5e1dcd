"""Runs the calls of jobs apart from their RPCs, and holds each outcome until it has been stored.

A gateway notes a run's id in its store before it sends the call. If it dies, another asks here
what became of that id. An id that has not arrived is closed, so the call cannot start later, and
the other gateway may safely send it anew.
"""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from cachetools import TTLCache

from skillway.clock import Clock
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.job import Progress, ProgressSink
from skillway.contracts.limits import JOB_KEPT_SECONDS

Outcome = str | Failure

# A draining process waits this long for another gateway to take over from a dead one.
_TAKEOVER_SECONDS = 25
_NEVER_STARTED = Failure(Code.UNAVAILABLE, Stage.EXECUTE, "The call did not arrive.", True)
_FORGOTTEN = Failure(Code.OUTCOME_UNKNOWN, Stage.EXECUTE, "Its outcome is no longer held.")


@dataclass(slots=True)
class _Run:
    may_cancel: bool
    task: asyncio.Task[Outcome] = field(init=False)
    latest: Progress | None = None
    listeners: list[ProgressSink] = field(default_factory=list)
    ended_at: float | None = None
    expiry: asyncio.TimerHandle | None = None

    def report(self, progress: Progress) -> None:
        self.latest = progress
        for listener in self.listeners:
            listener(progress)


class DetachedRuns:
    """The runs and held outcomes of one process, by run id."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._runs: dict[str, _Run] = {}
        self._closed: TTLCache[str, Failure] = TTLCache(100_000, 3600, clock.monotonic)

    def start(
        self,
        run_id: str,
        work: Callable[[ProgressSink], Coroutine[Any, Any, Outcome]],
        may_cancel: bool,
    ) -> None:
        """Does nothing if the id has been started or closed before."""
        if run_id not in self._runs and run_id not in self._closed:
            run = self._runs[run_id] = _Run(may_cancel)
            run.task = asyncio.create_task(work(run.report))
            run.task.add_done_callback(lambda _: self._ended(run_id, run))

    async def follow(self, run_id: str, listener: ProgressSink | None) -> Outcome:
        """Waits for the outcome, or closes an unknown id. Cancelling the wait leaves the run."""
        if (run := self._runs.get(run_id)) is None:
            return self._closed.setdefault(run_id, _NEVER_STARTED)
        if listener:
            if run.latest:
                listener(run.latest)
            run.listeners.append(listener)
        try:
            await asyncio.wait([run.task])
        finally:
            if listener:
                run.listeners.remove(listener)
        return _FORGOTTEN if run.task.cancelled() else run.task.result()

    def forget(self, run_id: str) -> None:
        """Closes the id and drops its outcome. A read that is still running is cancelled."""
        run = self._runs.get(run_id)
        self._closed.setdefault(run_id, _FORGOTTEN if run else _NEVER_STARTED)
        if run and run.expiry:
            run.expiry.cancel()
            del self._runs[run_id]
        elif run and run.may_cancel:
            run.task.cancel()

    async def wait_until_stored(self) -> None:
        def awaited(run: _Run) -> bool:
            return not run.ended_at or self._clock.monotonic() < run.ended_at + _TAKEOVER_SECONDS

        while any(map(awaited, self._runs.values())):  # noqa: ASYNC110 (depends on the clock)
            await asyncio.sleep(0.05)

    def _ended(self, run_id: str, run: _Run) -> None:
        if run_id in self._closed:
            del self._runs[run_id]
        else:
            run.ended_at = self._clock.monotonic()
            loop = asyncio.get_running_loop()
            run.expiry = loop.call_later(JOB_KEPT_SECONDS, self.forget, run_id)
