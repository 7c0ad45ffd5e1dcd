"""A step that is itself a durable skill becomes a child job, whose id is the step's call id."""

import asyncio
from dataclasses import dataclass
from functools import partial

from skillway.clock import Clock
from skillway.contracts.limits import JOB_KEPT_SECONDS
from skillway.gateway.jobs.intake import rests
from skillway.gateway.jobs.reports import Waiting
from skillway.gateway.jobs.watch import JobWatch
from skillway.gateway.store.job_documents import JobStatus
from skillway.gateway.store.job_journal import retry_while_down
from skillway.gateway.store.jobs import JobRecords


@dataclass(frozen=True, slots=True)
class ChildJobs:
    """Follows and cancels child jobs. Its methods wait for as long as the store is down."""

    _records: JobRecords
    _watch: JobWatch
    _clock: Clock

    async def outcome(self, child_id: str) -> JobStatus | Waiting | None:
        """Waits until the child ends or is suspended. None if there is no such job."""
        if not await retry_while_down(partial(self._records.get, child_id)):
            return None
        stored = await self._watch.until(child_id, rests, None)
        if not (stored and stored.status):
            # The gateway is closing.
            raise asyncio.CancelledError
        if (error := stored.status.result.error) and not stored.job.ended:
            return Waiting(error, self._clock.time() + JOB_KEPT_SECONDS, is_job=True)
        return stored.status

    async def cancel(self, child_id: str) -> None:
        """Does nothing if there is no such job."""
        await retry_while_down(partial(self._records.wake, child_id, cancel=True))
