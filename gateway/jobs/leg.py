"""Runs one leg of a job on this gateway, and stores how the job ended or what it waits for.

A leg is one stretch of work on a job, from when a gateway takes it up until it ends or has to wait.
"""

from dataclasses import dataclass, replace

from msgspec import structs

from skillway.clock import Clock
from skillway.contracts.contract import Effect, riskiest
from skillway.contracts.errors import Failure
from skillway.contracts.job import Progress
from skillway.contracts.replay import cannot_finish
from skillway.contracts.result import Result
from skillway.gateway.access.nesting import Impact
from skillway.gateway.calls.outcome import started_effect
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.jobs import reports
from skillway.gateway.jobs.approvals import JobApprovals
from skillway.gateway.jobs.call_builder import CallBuilder
from skillway.gateway.jobs.calls import JobCalls
from skillway.gateway.jobs.durable import DurableLeg
from skillway.gateway.jobs.plain import PlainLeg
from skillway.gateway.jobs.reports import Waiting
from skillway.gateway.jobs.tokens import JobTokens
from skillway.gateway.jobs.watch import JobWatch
from skillway.gateway.store.job_documents import JobStatus
from skillway.gateway.store.job_journal import Journal
from skillway.tasks import Tasks

# A job that is taken up this often without recording anything may be crashing its gateways.
_MOST_FRUITLESS_STARTS = 20


@dataclass(slots=True)
class LatestProgress:
    """A leg's latest progress report, which the scheduler stores in the background."""

    value: Progress | None = None
    is_saved: bool = True

    def report(self, progress: Progress) -> None:
        self.value, self.is_saved = progress, False


@dataclass(frozen=True, slots=True)
class RunningLeg:
    """Runs a leg's `work`, and then finishes or suspends the job."""

    _journal: Journal
    work: DurableLeg | PlainLeg
    progress: LatestProgress
    _calls: JobCalls
    _builder: CallBuilder
    _approvals: JobApprovals
    _watch: JobWatch
    _tokens: JobTokens
    # The tasks of `work`, which end with the leg.
    _tasks: Tasks
    _clock: Clock

    @property
    def needs_this_gateway(self) -> bool:
        """Whether a call is under way whose outcome no other gateway could collect."""
        unfinished = (step for step in self._journal.steps.values() if step.result is None)
        return any(not sent.held or sent.nests for step in unfinished for sent in step.sent[-1:])

    def cancel(self) -> None:
        self._journal.cancelled = True
        self.work.cancel()

    async def run(self) -> None:
        """Raises `Superseded`. If this task is cancelled, the calls run on for another gateway."""
        journal, fatal = self._journal, None
        if journal.checkpoint.fruitless_starts > _MOST_FRUITLESS_STARTS:
            cause = "one gateway after another took it up and got no further."
            fatal = cannot_finish(journal.request.skill, cause)
        async with self._tasks:
            if journal.cancelled:
                self.cancel()
            ending = await self.work.run(fatal)
            if isinstance(ending, Waiting):
                await self._suspend(ending)
            else:
                await self._finish(ending)

    async def _suspend(self, waiting: Waiting) -> None:
        journal, request = self._journal, self._journal.request
        result = Result(request.skill, request.trace_id, "null", waiting.failure, journal.version)
        status = JobStatus(result, Impact.UNKNOWN)
        await journal.suspend(status, waiting.until, wants_token=waiting.wants_token)

    async def _finish(self, record: CallRecord) -> None:
        journal, request = self._journal, self._journal.request
        journal.version = record.result.version or journal.version
        result = replace(record.result, trace_id=request.trace_id, version=journal.version)
        record = self._builder.job_record(structs.replace(record, result=result))
        failure, notification = result.error, None
        if failure and (not journal.cancelled or (failure.details or {}).get("not_undone")):
            now = self._clock.time()
            notification = reports.notification(request, journal.version, failure, now)
        await self._approvals.settle_nested(journal.steps.values(), succeeded=failure is None)
        status, key_effect = JobStatus(result, record.impact), self._key_given_back(record, failure)
        await journal.finish(status, self.progress.value, key_effect, notification)
        self._watch.changed(request.id)
        self._approvals.erase_deleted()
        if not request.parent_is_job:
            self._tokens.drop(request.id)
        if isinstance(self.work, PlainLeg) and self.work.running_on:
            ended = await self.work.running_on
            record = self._builder.job_record(ended) if isinstance(ended, CallRecord) else record
        await self._calls.conclude(self._calls.root, record, resumed=journal.resumed)

    def _key_given_back(self, record: CallRecord, failure: Failure | None) -> Effect | None:
        """The effect with which the idempotency key is freed, or None if the key is used up."""
        if failure is None or (record.ran and not failure.retryable):
            return None
        request = self._journal.request
        return riskiest(
            (request.started, Effect.READ if request.durable else started_effect(record.attempts))
        )
