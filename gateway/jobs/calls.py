"""Takes a job's calls through the pipeline: its own call, its steps and its compensations."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, repeat

from msgspec import structs

from skillway.clock import Clock
from skillway.contracts.contract import Effect
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.result import Result
from skillway.gateway.access.nesting import Impact, Parent
from skillway.gateway.calls.call import Call
from skillway.gateway.calls.job_part import JobPart
from skillway.gateway.calls.outcome import AttemptOutcome
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.capacity.allowance import COPIES, Allowance, Capacity
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.dispatch.next_attempt import is_final
from skillway.gateway.jobs import reports
from skillway.gateway.jobs.approvals import JobApprovals
from skillway.gateway.jobs.attempt_log import AttemptLog
from skillway.gateway.jobs.call_builder import CallBuilder
from skillway.gateway.jobs.children import ChildJobs
from skillway.gateway.jobs.reports import Waiting
from skillway.gateway.jobs.tokens import TokenWaits
from skillway.gateway.store.held_call import HeldCall
from skillway.gateway.store.job_documents import JobStatus, StepRecord
from skillway.gateway.store.job_journal import Journal

_INSTANCE_SECONDS = 60
# A retryable failure with one of these codes is tried again.
_TRANSIENT = (Code.UNAVAILABLE, Code.OVERLOADED, Code.RATE_LIMITED)


class JobCalls:
    """Makes the calls of one leg. A `parent` of None means the job's own call.

    A call may be tried several times. Each try is one pass through the pipeline, and may make
    several attempts.
    """

    def __init__(
        self,
        journal: Journal,
        builder: CallBuilder,
        attempts: AttemptLog,
        children: ChildJobs,
        approvals: JobApprovals,
        token_waits: TokenWaits,
        dispatcher: Dispatcher,
        capacity: Capacity,
        clock: Clock,
    ) -> None:
        # By step number, the record of the latest try, even if that try was cancelled.
        self.latest: dict[int, CallRecord] = {}
        self._journal = journal
        self._request = journal.request
        self._builder = builder
        self._attempts = attempts
        self._children = children
        self._approvals = approvals
        self._token_waits = token_waits
        self._dispatcher = dispatcher
        self._capacity = capacity
        self._clock = clock
        self._resumed = {
            number for number, step in journal.steps.items() if step.sent or step.approval_id
        }

    @property
    def root(self) -> StepRecord:
        """The job's own call."""
        return self._journal.latest(StepRecord(0, "", self._request.skill, ""))

    def instance_deadline(self) -> float:
        """A call waits a minute for an instance, or half of the time that the job has left."""
        now = self._clock.time()
        return now + min(_INSTANCE_SECONDS, (self._journal.deadline - now) / 2)

    async def try_until(
        self, step: StepRecord, parent: Parent | None, give_up_at: float
    ) -> CallRecord | Waiting:
        """Retries transient failures. Those of the gateway itself are retried past `give_up_at`."""
        earlier, pauses = None, backoff()
        while True:
            pause = next(pauses)
            record = await self.try_once(step, parent, earlier=earlier)
            if isinstance(record, Waiting) or not (error := record.result.error):
                return record
            earlier = tuple(attempt for attempt in record.attempts if attempt.ran)
            transient = error.retryable and (error.code in _TRANSIENT or step.compensation)
            late = self._clock.time() + pause >= give_up_at and not _is_gateway_failure(record)
            if not transient or late or is_final(earlier) or self._attempts.is_stopped(step):
                return record
            await asyncio.sleep(pause)

    async def try_once(
        self,
        step: StepRecord,
        parent: Parent | None,
        deadline: float | None = None,
        earlier: tuple[AttemptOutcome, ...] | None = None,
    ) -> CallRecord | Waiting:
        """`earlier` says how the stored attempts ended. Without it, their processes are asked."""
        is_stored, step = step.number in self._journal.steps, self._journal.latest(step)
        with Allowance(self._capacity, self._request.caller) as allowance:
            call = self._builder.call(step, parent, allowance, deadline)
            allowance.count(COPIES * len(call.arguments_json))
            if is_stored and parent and (child := await self._child_outcome(step, call)):
                return child
            approved = await self._approval(step)
            if isinstance(approved, Waiting | Failure):
                return self._not_run(step, call, approved)
            call = structs.replace(call, approved=approved, job=self._part(step, approved, earlier))
            if not step.sent and (wait := self._token_waits.before(call)):
                return self._not_run(step, call, wait)
            await self._dispatcher.run_for_job(call, partial(self.latest.__setitem__, step.number))
        record = self.latest[step.number]
        if record.job_id:
            child = await self._child_outcome(step, call)
            return child or self._not_run(step, call, reports.UNSTORED)
        return record if record.ran else await self._after_refusal(step, call, record)

    def root_record(self, result: Result, impact: Impact | None) -> CallRecord:
        """The record of the job's own call, with the job's result in place of the last try's."""
        root, builder = self.root, self._builder
        record = self.latest.get(0) or builder.record(root, builder.call(root, None), result)
        return structs.replace(record, result=result, job_impact=impact)

    async def conclude(
        self, step: StepRecord, record: CallRecord, *, resumed: bool = False
    ) -> None:
        """Publishes the record and cleans up, once the outcome is stored or no longer wanted."""
        step = self._journal.latest(step)
        if not record.job_id:
            resumed = resumed or (record.ran and step.number in self._resumed)
            self._publish(structs.replace(record, resumed=resumed))
        self._attempts.forget(step.sent)
        if step.approval_id:
            await self._approvals.close(step.approval_id, record)

    def publish_replay(self, record: CallRecord) -> None:
        """Gives the replay a new id, so that it does not replace the step's audit row."""
        own_id = f"{record.id}/{int(record.started_at * 1000):x}"
        self._publish(structs.replace(record, id=own_id, replayed=True, resumed=True))

    async def interrupt(self, step: StepRecord) -> None:
        """Cancels an unfinished step if it is a read or a child job. Any other runs to its end."""
        if not step.sent:
            await self._children.cancel(self._builder.call_id(step))
        elif all(sent.effect is Effect.READ for sent in step.sent):
            self._attempts.forget(step.sent)

    def _part(
        self,
        step: StepRecord,
        approved: HeldCall | None,
        earlier: tuple[AttemptOutcome, ...] | None,
    ) -> JobPart:
        request, note = self._request, partial(self._attempts.note_sent, step)
        unresolved, call_id = step.sent if earlier is None else (), self._builder.call_id(step)
        part = JobPart(request.id, call_id, note, False, unresolved, earlier or ())
        if not step.is_root:
            return structs.replace(part, version=approved.version if approved else None)
        version = self._journal.version
        draw = request.draw if version == request.version else None
        is_replay = any(number != step.number for number in self._journal.steps)
        return structs.replace(
            part,
            is_root=True,
            version=version,
            draw=draw,
            started=request.started,
            is_replay=is_replay,
        )

    async def _approval(self, step: StepRecord) -> HeldCall | Waiting | Failure | None:
        """The approved call, or why there is none. None if the step has not been held."""
        approved = (step.approved or self._request.approved) if step.is_root else None
        if approved or not step.approval_id:
            return approved
        answer = await self._approvals.answer_to(step.approval_id, step.skill)
        if isinstance(answer, HeldCall) and self._request.durable and step.is_root:
            await self._journal.save(replace(step, approved=answer))
        return answer

    async def _child_outcome(self, step: StepRecord, call: Call) -> CallRecord | Waiting | None:
        """None unless the step has become a child job."""
        child_id = self._builder.call_id(step)
        status = None if step.sent else await self._children.outcome(child_id)
        if not isinstance(status, JobStatus):
            return status
        record = self._builder.record(step, call, status.result)
        return structs.replace(record, job_id=child_id, job_impact=Impact(status.impact))

    async def _after_refusal(
        self, step: StepRecord, call: Call, record: CallRecord
    ) -> CallRecord | Waiting:
        """Turns a refusal for lack of an approval or a token into a wait."""
        error, requester = record.result.error, call.requester
        if error and error.approval_id:
            await self._journal.save(replace(step, approval_id=error.approval_id))
            self._publish(record)
            return await self.try_once(step, requester.identity.parent, requester.deadline)
        wait = self._token_waits.after(call, error) if error else None
        return self._not_run(step, call, wait) if wait else record

    def _not_run(
        self, step: StepRecord, call: Call, reason: Waiting | Failure
    ) -> CallRecord | Waiting:
        if isinstance(reason, Waiting):
            return reason
        return self._builder.refusal_record(step, call, reason)

    def _publish(self, record: CallRecord) -> None:
        self._dispatcher.publish(structs.replace(record, job_id=self._request.id))


def backoff() -> Iterator[float]:
    """The seconds between tries."""
    return chain((0.1, 0.2, 0.4, 0.8, 1.6), repeat(2))


def _is_gateway_failure(record: CallRecord) -> bool:
    """Whether the gateway had no slot for the call, or its store was down."""
    error = record.result.error
    own = (Code.OVERLOADED, Stage.ROUTE), (Code.UNAVAILABLE, Stage.EXECUTE)
    return not record.attempts and error is not None and (error.code, error.stage) in own
