"""What the fronts use to start, follow, resume and cancel jobs."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import structs

from skillway.clock import Clock
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.job import Job, JobState
from skillway.contracts.result import Result
from skillway.gateway.calls.call import Call, Requester
from skillway.gateway.capacity.allowance import COPIES
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.jobs.intake import JobIntake, rests
from skillway.gateway.jobs.tokens import JobTokens
from skillway.gateway.jobs.watch import JobWatch
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.jobs import JobRecords, StoredJob

LONGEST_WAIT_SECONDS = 300
MOST_LISTED = 500
_CANCEL_SECONDS, _RESUME_SECONDS = 20, 2
_ID = re.compile(r"[0-9a-f.]{1,400}")


@dataclass(frozen=True, slots=True)
class Jobs:
    """A job is private to its caller and user. To anyone else it is `not_found`."""

    _dispatcher: Dispatcher
    _records: JobRecords
    _intake: JobIntake
    _watch: JobWatch
    _tokens: JobTokens
    _clock: Clock

    async def start(self, call: Call) -> Job | Result:
        """The job once it is stored, or the result that says why there is none."""
        record = await self._dispatcher.record_of(structs.replace(call, as_job=True))
        try:
            stored = record.job_id and await self._records.get(record.job_id)
        except StoreDown:
            stored = None
        return self._shown(stored, call.requester) if stored else record.result

    async def get(self, requester: Requester, job_id: str, wait: float = 0) -> Job:
        """It waits that many seconds for the job to end, or to begin waiting."""
        first = await self._own(requester, job_id)
        if not wait > 0 or first.job.ended:
            return self._shown(first, requester)

        def is_news(job: Job) -> bool:
            waits_anew = job.state is JobState.WAITING and job.message != first.job.message
            return job.ended or waits_anew

        return await self._wait(requester, first, is_news, min(wait, LONGEST_WAIT_SECONDS))

    async def listed(
        self,
        requester: Requester,
        state: JobState | None = None,
        before: str | None = None,
        limit: int = 100,
    ) -> list[Job]:
        """The newest first, without their results. `before` is the last id of the page before."""
        if before and not _ID.fullmatch(before):
            raise Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, "`before` must be a job's id.")
        owner = requester.identity.caller, requester.identity.user
        return await self._records.of_owner(owner, state, before, min(limit, MOST_LISTED))

    async def cancel(self, requester: Requester, job_id: str, *, wait: bool = True) -> Job:
        """It waits a while for the end, whose result says whether anything has taken effect."""
        if not (stored := await self._own(requester, job_id)).job.ended:
            await self._records.wake(job_id, cancel=True)
            self._intake.nudge()
        seconds = _CANCEL_SECONDS if wait else 0
        return await self._wait(requester, stored, rests, seconds)

    async def resume(self, requester: Requester, job_id: str) -> Job:
        """Gives the job the token that this request carries."""
        stored, token = await self._own(requester, job_id), requester.identity.token
        if token is None:
            message = "Only a signed-in user's token can resume a job. Sign in, and send it."
            raise Refusal(Code.INVALID_ARGUMENTS, Stage.AUTHORIZE, message)
        if stored.job.ended:
            return self._shown(stored, requester)
        self._tokens.keep(job_id, token, renewed=True)
        self._intake.nudge()
        wanted = stored.job.state is JobState.WAITING and not stored.job.approval_id
        since = stored.job.changed_at
        return await self._wait(
            requester, stored, lambda j: j.changed_at != since, _RESUME_SECONDS if wanted else 0
        )

    async def _own(self, requester: Requester, job_id: str) -> StoredJob:
        stored = await self._records.get(job_id) if _ID.fullmatch(job_id) else None
        if stored is None or stored.owner != (requester.identity.caller, requester.identity.user):
            message = "No job of yours has this id. Jobs are kept for seven days after they end."
            raise Refusal(Code.NOT_FOUND, Stage.ROUTE, message)
        return stored

    async def _wait(
        self, requester: Requester, stored: StoredJob, enough: Callable[[Job], bool], seconds: float
    ) -> Job:
        until = min(self._clock.time() + seconds, requester.deadline or math.inf)
        latest = await self._watch.until(stored.job.id, enough, until, requester.on_progress)
        return self._shown(latest or stored, requester)

    def _shown(self, stored: StoredJob, requester: Requester) -> Job:
        if stored.job.result:
            requester.allowance.count(COPIES * len(stored.job.result.data_json))
        return stored.job
