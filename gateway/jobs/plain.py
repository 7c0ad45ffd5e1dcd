"""One leg of a job whose skill is not durable. It is a single call."""

import asyncio

from skillway.contracts.contract import Effect
from skillway.contracts.errors import Failure
from skillway.contracts.result import Result
from skillway.gateway.access.nesting import Impact
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.jobs import reports
from skillway.gateway.jobs.calls import JobCalls
from skillway.gateway.jobs.parts import CallParts
from skillway.gateway.jobs.reports import Waiting
from skillway.gateway.store.job_journal import Journal
from skillway.tasks import Tasks

# A cancelled write that has started gets this long to end, since that is the better answer.
_LAST_SECONDS = 1


class PlainLeg:
    """Takes the same arguments as `DurableLeg`, so that a job can be run by either."""

    def __init__(self, _: CallParts, journal: Journal, calls: JobCalls, tasks: Tasks) -> None:
        # A call that runs on after its job was cancelled. The audit log gets its real outcome.
        self.running_on: asyncio.Task[CallRecord | Waiting] | None = None
        self._journal = journal
        self._calls = calls
        self._tasks = tasks
        self._woken = asyncio.Event()

    def cancel(self) -> None:
        self._calls.stopping = True
        self._woken.set()

    async def run(self, hopeless: Failure | None) -> CallRecord | Waiting:
        calls, request = self._calls, self._journal.request
        if hopeless:
            return self._record(hopeless, Impact.UNKNOWN)
        task = self._tasks.start(calls.persist(calls.root, None, calls.instance_deadline()))
        task.add_done_callback(lambda _: self._woken.set())
        await self._woken.wait()
        if not calls.stopping:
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
