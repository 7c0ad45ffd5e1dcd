"""Lets requests wait for a job to change, whichever gateway runs the job."""

import asyncio
import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from skillway.clock import Clock
from skillway.contracts.job import Job, ProgressSink
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.jobs import JobRecords, StoredJob

POLL_SECONDS = 0.25


@dataclass(slots=True, eq=False)
class _Waiter:
    seen: float | None = None
    changed: asyncio.Event = field(default_factory=asyncio.Event)


class JobWatch:
    """Wakes waiters at once for a local change, and polls for all other changes in one query."""

    def __init__(self, records: JobRecords, clock: Clock) -> None:
        self._records = records
        self._clock = clock
        self._waiters: dict[str, list[_Waiter]] = {}
        self._closed = False

    async def until(
        self,
        job_id: str,
        enough: Callable[[Job], bool],
        deadline: float | None,
        on_progress: ProgressSink | None = None,
    ) -> StoredJob | None:
        """Returns the job once `enough` accepts it, the deadline passes or the gateway closes.

        None if there is no such job, or the store never answered.
        """
        waiter, stored, told = _Waiter(), None, None
        self._waiters.setdefault(job_id, []).append(waiter)
        try:
            while True:
                waiter.changed.clear()
                with contextlib.suppress(StoreDown):
                    if (stored := await self._records.get(job_id)) is None:
                        return None
                    waiter.seen, progress = stored.job.changed_at, stored.job.progress
                    if on_progress and progress and progress != told:
                        on_progress(told := progress)
                left = (deadline or math.inf) - self._clock.time()
                if (stored and enough(stored.job)) or self._closed or left <= 0:
                    return stored
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(left if deadline else None):
                        await waiter.changed.wait()
        finally:
            self._waiters[job_id].remove(waiter)
            if not self._waiters[job_id]:
                del self._waiters[job_id]

    def changed(self, job_id: str) -> None:
        for waiter in self._waiters.get(job_id, ()):
            waiter.changed.set()

    async def poll(self) -> None:
        """Call every `POLL_SECONDS`. Raises `StoreDown`."""
        if watched := list(self._waiters):
            found = await self._records.changed_at(watched)
            for job_id in watched:
                for waiter in self._waiters.get(job_id, ()):
                    if waiter.seen is None or waiter.seen != found.get(job_id):
                        waiter.changed.set()

    def close(self) -> None:
        self._closed = True
        for job_id in self._waiters:
            self.changed(job_id)
