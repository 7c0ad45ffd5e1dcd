"""One leg of a job whose skill is not durable."""

import asyncio

from skillway.contracts.contract import Effect
from skillway.contracts.errors import Failure
from skillway.contracts.result import Result
from skillway.gateway.access.nesting import Impact
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.jobs import reports
from skillway.gateway.jobs.attempt_log import AttemptLog
from skillway.gateway.jobs.calls import JobCalls
from skillway.gateway.jobs.reports import Waiting
from skillway.gateway.store.job_journal import Journal
from skillway.tasks import Tasks

# A cancelled write that has started gets this long to end, so that its real result can be given.
_LAST_SECONDS = 1


class PlainLeg:
    """Makes the job's single call, and stops it on cancellation where that is possible."""

    def __init__(
        self, journal: Journal, calls: JobCalls, attempts: AttemptLog, tasks: Tasks
    ) -> None:
        # A call that runs on after its job was cancelled. The audit log gets its real outcome.
        self.running_on: asyncio.Task[CallRecord | Waiting] | None = None
        self._journal = journal
        self._calls = calls
        self._attempts = attempts
        self._tasks = tasks
        self._woken = asyncio.Event()

    def cancel(self) -> None:
        self._attempts.stopping = True
        self._woken.set()

    async def run(self, fatal: Failure | None) -> CallRecord | Waiting:
        """With `fatal`, the job ends in that failure and makes no call."""
        calls, request = self._calls, self._journal.request
        if fatal:
            return self._record(fatal, Impact.UNKNOWN)
        task = self._tasks.start(calls.try_until(calls.root, None, calls.instance_deadline()))
        task.add_done_callback(lambda _: self._woken.set())
        await self._woken.wait()
        if not self._attempts.stopping:
            outcome = task.result()
            return reports.of_waits(request, [outcome]) if isinstance(outcome, Waiting) else outcome
        if any(sent.effect is not Effect.READ for sent in calls.root.sent):
            await asyncio.wait([task], timeout=_LAST_SECONDS)
            if not task.done():
                self.running_on = task
                return self._record(reports.cancelled_too_late(request.skill), Impact.UNKNOWN)
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled() and isinstance(ended := task.result(), CallRecord) and ended.ran:
            return ended
        return self._record(reports.cancelled(request.skill, "Nothing was done."), None)

    def _record(self, failure: Failure, impact: Impact | None) -> CallRecord:
        calls, request = self._calls, self._journal.request
        result = Result(
            request.skill, request.trace_id, error=failure, version=self._journal.version
        )
        return calls.root_record(result, impact)
