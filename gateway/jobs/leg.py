"""Runs one leg of a job on this gateway, and stores how it ended or what it waits for."""

import logging
from dataclasses import replace

from msgspec import convert, structs

from skillway.contracts.contract import Effect, riskiest
from skillway.contracts.errors import Failure
from skillway.contracts.job import Progress
from skillway.contracts.replay import cannot_finish
from skillway.contracts.result import Result
from skillway.gateway.access.nesting import Impact
from skillway.gateway.calls.outcome import started_effect
from skillway.gateway.calls.plan import Draw, Plan
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.jobs import reports
from skillway.gateway.jobs.calls import JobCalls
from skillway.gateway.jobs.durable import DurableLeg
from skillway.gateway.jobs.parts import CallParts
from skillway.gateway.jobs.plain import PlainLeg
from skillway.gateway.jobs.reports import Waiting
from skillway.gateway.store.job_documents import JobStatus
from skillway.gateway.store.job_journal import Journal
from skillway.tasks import Tasks

log = logging.getLogger(__name__)

# A job that is taken up this often with nothing to show for it may be what stops its gateways.
_MOST_FRUITLESS_STARTS = 20


class RunningLeg:
    """A leg from its journal's opening until the job ends or waits."""

    def __init__(self, parts: CallParts, journal: Journal) -> None:
        self.progress: Progress | None = None
        self.progress_is_saved = True
        self._parts = parts
        self._journal = journal
        self._tasks = Tasks()
        self._calls = JobCalls(parts, journal, self._note_progress)
        kind = DurableLeg if journal.request.durable else PlainLeg
        self.work = kind(parts, journal, self._calls, self._tasks)

    @property
    def needs_this_gateway(self) -> bool:
        """Whether a call is under way that no other gateway could see to its end."""
        unfinished = (step for step in self._journal.steps.values() if step.result is None)
        return any(not sent.held or sent.nests for step in unfinished for sent in step.sent[-1:])

    def cancel(self) -> None:
        self._journal.cancelled = True
        self.work.cancel()

    async def run(self) -> None:
        """Raises `Superseded`. Cancelling it leaves its calls running, for another gateway."""
        journal, hopeless = self._journal, None
        if journal.checkpoint.fruitless_starts > _MOST_FRUITLESS_STARTS:
            cause = "one gateway after another took it up and got no further."
            hopeless = cannot_finish(journal.request.skill, cause)
        async with self._tasks:
            if journal.cancelled:
                self.cancel()
            ending = await self.work.run(hopeless)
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
        journal, request, parts = self._journal, self._journal.request, self._parts
        journal.version = record.result.version or journal.version
        result = replace(record.result, trace_id=request.trace_id, version=journal.version)
        record, failure = self._whole(structs.replace(record, result=result)), result.error
        notification = None
        if failure and not (journal.cancelled and not (failure.details or {}).get("not_undone")):
            notification = reports.notification(
                request, journal.version, failure, parts.clock.time()
            )
        status = JobStatus(result, record.impact)
        await parts.approvals.settle_nested(journal.steps.values(), succeeded=failure is None)
        await journal.finish(
            status, self.progress, self._key_given_back(record, failure), notification
        )
        parts.watch.changed(request.id)
        parts.approvals.erase_deleted()
        if not request.parent_is_job:
            parts.tokens.drop(request.id)
        if isinstance(self.work, PlainLeg) and self.work.running_on:
            ended = await self.work.running_on
            record = self._whole(ended) if isinstance(ended, CallRecord) else record
        await self._calls.conclude(self._calls.root, record, resumed=journal.resumed)

    def _whole(self, record: CallRecord) -> CallRecord:
        """The audit log's row needs the job's start and its arguments, whichever leg ends it."""
        request, catalogue, plan = self._journal.request, self._parts.catalogue, record.plan
        # A rollout counts the job for the version that it drew, even if it has moved since.
        if drawn := catalogue.contract(request.skill, request.version):
            draw = convert(request.draw, Draw)
            plan = structs.replace(plan or Plan.only(drawn), contract=drawn, draw=draw)
        elif not plan and (last := catalogue.contract(request.skill, self._journal.version)):
            plan = Plan.only(last)
        return structs.replace(
            record,
            plan=plan,
            arguments_json=request.arguments_json,
            started_at=request.created_at,
            seconds=self._parts.clock.time() - request.created_at,
            abandoned=False,
        )

    def _key_given_back(self, record: CallRecord, failure: Failure | None) -> Effect | None:
        """As for any call, a key is used up unless nothing ran or a repeat is safe."""
        if failure is None or (record.ran and not failure.retryable):
            return None
        request = self._journal.request
        return riskiest(
            (request.started, Effect.READ if request.durable else started_effect(record.attempts))
        )

    def _note_progress(self, progress: Progress) -> None:
        self.progress, self.progress_is_saved = progress, False
