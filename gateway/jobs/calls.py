"""Makes a job's calls through the call path: its own, its steps and its compensations.

Each attempt is stored before it is sent. Whoever takes the job up next first asks the process what
became of it, and only then does `next_attempt` decide whether another may follow. So a job's call
runs at most once under the same rule as any call.
"""

import asyncio
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, repeat

from msgspec import structs

from skillway.contracts import json_text
from skillway.contracts.errors import Code, Failure, Refusal, Stage
from skillway.contracts.job import ProgressSink
from skillway.contracts.limits import JOB_KEPT_SECONDS
from skillway.contracts.result import Result
from skillway.gateway.access.identity import Token
from skillway.gateway.access.nesting import Impact, Parent, Purpose
from skillway.gateway.calls.call import Call, Origin, Requester
from skillway.gateway.calls.job_part import JobPart
from skillway.gateway.calls.outcome import AttemptOutcome
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.capacity.allowance import COPIES, Allowance
from skillway.gateway.dispatch.next_attempt import is_final
from skillway.gateway.jobs import reports
from skillway.gateway.jobs.intake import rests
from skillway.gateway.jobs.parts import CallParts
from skillway.gateway.jobs.reports import Waiting
from skillway.gateway.store.held_call import HeldCall
from skillway.gateway.store.job_documents import Sent, StepRecord
from skillway.gateway.store.job_journal import Journal, patiently
from skillway.gateway.store.jobs import lineage

_INSTANCE_SECONDS = 60
_TOKEN_WAIT_SECONDS = 30 * 24 * 3600
_EXPIRED = Token("", 0)
# A call that fails with one of these is tried again, if it is retryable.
_TRANSIENT = (Code.UNAVAILABLE, Code.OVERLOADED, Code.RATE_LIMITED)


class JobCalls:
    """The calls of one leg. `parent` is None for the job's own call."""

    def __init__(self, parts: CallParts, journal: Journal, on_progress: ProgressSink) -> None:
        # Only compensations may start once this is set.
        self.stopping = False
        # By step number: the record of its latest try, also of one that was cancelled.
        self.latest: dict[int, CallRecord] = {}
        self._parts = parts
        self._journal = journal
        self._request = journal.request
        self._on_progress = on_progress
        self._resumed = {
            number for number, step in journal.steps.items() if step.sent or step.approval_id
        }

    @property
    def root(self) -> StepRecord:
        return self._journal.steps.get(0) or StepRecord(0, "", self._request.skill, "")

    def call_id(self, step: StepRecord) -> str:
        name = hashlib.sha256(f"{step.compensation} {step.name}".encode()).hexdigest()[:16]
        return self._request.id if step.is_root else f"{self._request.id}.{name}"

    async def persist(
        self, step: StepRecord, parent: Parent | None, give_up_at: float
    ) -> CallRecord | Waiting:
        """Tries again while no instance can take it. The gateway's own overload is waited out."""
        earlier, waits = None, pauses()
        while True:
            pause = next(waits)
            record = await self.try_once(step, parent, earlier=earlier)
            if isinstance(record, Waiting) or not (error := record.result.error):
                return record
            earlier = tuple(attempt for attempt in record.attempts if attempt.ran)
            passing = error.retryable and (error.code in _TRANSIENT or step.compensation)
            late = self._parts.clock.time() + pause >= give_up_at and not _is_own_trouble(record)
            if not passing or late or is_final(earlier) or self._is_stopped(step):
                return record
            await asyncio.sleep(pause)

    async def try_once(
        self,
        step: StepRecord,
        parent: Parent | None,
        deadline: float | None = None,
        earlier: tuple[AttemptOutcome, ...] | None = None,
    ) -> CallRecord | Waiting:
        """With `earlier`, the attempts on record are known to have ended so."""
        parts, stored = self._parts, self._journal.steps.get(step.number)
        step = stored or step
        with Allowance(parts.capacity, self._request.caller) as allowance:
            call = self.call(step, parent, allowance, deadline)
            allowance.count(COPIES * len(call.arguments_json))
            if stored and parent and (child := await self._child(step, call)):
                return child
            approved = (step.approved or self._request.approved) if step.is_root else None
            if step.approval_id and not approved:
                answer = await parts.approvals.answer_to(step.approval_id, step.skill)
                if not isinstance(answer, HeldCall):
                    return (
                        answer if isinstance(answer, Waiting) else self._unrun(step, call, answer)
                    )
                approved = answer
                if self._request.durable and step.is_root:
                    await self._journal.save(replace(step, approved=approved))
            call = structs.replace(call, approved=approved, job=self._part(step, approved, earlier))
            if not step.sent and self._lacks_token(call):
                return self._token_wait(step, call)
            keep = partial(self.latest.__setitem__, step.number)
            await parts.dispatcher.run_for_job(call, keep)
        record = self.latest[step.number]
        if record.job_id:
            return await self._child(step, call) or self._unrun(step, call, reports.UNSTORED)
        return record if record.ran else await self._unless_held(step, call, record)

    def call(
        self,
        step: StepRecord,
        parent: Parent | None,
        allowance: Allowance | None = None,
        deadline: float | None = None,
    ) -> Call:
        """It has the roles and claims that the job was accepted with."""
        request, parts = self._request, self._parts
        claims = json_text.loads(request.claims_json)
        identity = parts.access.recall(request.caller, request.user, request.roles, claims)
        identity = replace(
            identity,
            grants=identity.grants.in_workflow if parent or request.nested else identity.grants,
            parent=parent,
            token=parts.tokens.get(request.id) or (_EXPIRED if identity.verified else None),
        )
        requester = Requester(
            identity,
            request.session,
            traceparent=request.traceparent,
            deadline=deadline,
            allowance=allowance or Allowance(),
            on_progress=None if parent else self._on_progress,
        )
        undoes = step.compensation or request.compensation
        purpose = Purpose.COMPENSATION if undoes else Purpose.CALLER
        if parent:
            key = self.call_id(step)
            return Call(
                requester, step.skill, step.arguments_json, idempotency_key=key, own_purpose=purpose
            )
        return Call(
            requester,
            request.skill,
            request.arguments_json,
            Origin(request.origin),
            request.asked_version,
            request.idempotency_key,
            own_purpose=purpose,
        )

    def record(self, step: StepRecord, call: Call, result: Result) -> CallRecord:
        """Of a call that did not take the call path in this leg."""
        trace_id, now = self._request.trace_id, self._parts.clock.time()
        return CallRecord(self.call_id(step), trace_id, call, result, now, 0)

    def root_record(self, result: Result, impact: Impact | None) -> CallRecord:
        """Of the job's own call, with the result that the job gives it."""
        record = self.latest.get(0) or self.record(self.root, self.call(self.root, None), result)
        return structs.replace(record, result=result, job_impact=impact)

    def instance_deadline(self) -> float:
        """A call waits a minute for an instance, or half of the time that the job has left."""
        now = self._parts.clock.time()
        return now + min(_INSTANCE_SECONDS, (self._journal.deadline - now) / 2)

    async def conclude(
        self, step: StepRecord, record: CallRecord, *, resumed: bool = False
    ) -> None:
        """For a call whose outcome is stored, or no longer wanted."""
        parts, step = self._parts, self._journal.steps.get(step.number, step)
        if not record.job_id:
            resumed = resumed or (record.ran and step.number in self._resumed)
            parts.dispatcher.publish(
                structs.replace(record, job_id=self._request.id, resumed=resumed)
            )
        self.forget(step.sent)
        if step.approval_id:
            await parts.approvals.close(step.approval_id, record)

    def forget(self, attempts: Sequence[Sent]) -> None:
        for sent in attempts:
            self._parts.tasks.spawn(self._parts.follower.forget(sent))

    async def cancel_child(self, step: StepRecord) -> None:
        """If the step is a job of its own."""
        await patiently(partial(self._parts.records.wake, self.call_id(step), cancel=True))

    def _part(
        self,
        step: StepRecord,
        approved: HeldCall | None,
        earlier: tuple[AttemptOutcome, ...] | None,
    ) -> JobPart:
        request, note = self._request, partial(self._note_sent, step)
        unresolved = step.sent if earlier is None else ()
        part = JobPart(request.id, self.call_id(step), note, False, unresolved, earlier or ())
        if not step.is_root:
            return structs.replace(part, version=approved.version if approved else None)
        version = self._journal.version
        draw = request.draw if version == request.version else None
        return structs.replace(
            part, is_root=True, version=version, draw=draw, started=request.started
        )

    async def _note_sent(
        self, step: StepRecord, sent: Sent | None, outcomes: Sequence[AttemptOutcome]
    ) -> None:
        self._refuse_if_stopped(step)
        step = self._journal.steps.get(step.number, step)
        ran = {outcome.run_id for outcome in outcomes if outcome.ran}
        attempts = (*(each for each in step.sent if each.run_id in ran), *([sent] if sent else []))
        if sent and step.is_root:
            self._journal.version = sent.version
        await self._journal.save(replace(step, sent=attempts))
        # A process holds its refusal like any other outcome.
        self.forget([each for each in step.sent if each.run_id not in ran])
        self._refuse_if_stopped(step)

    def _is_stopped(self, step: StepRecord) -> bool:
        return self.stopping and not step.compensation

    def _refuse_if_stopped(self, step: StepRecord) -> None:
        if self._is_stopped(step):
            stopped = reports.stopped(step.skill)
            raise Refusal(stopped.code, stopped.stage, stopped.message)

    async def _child(self, step: StepRecord, call: Call) -> CallRecord | Waiting | None:
        """None unless the step is durable, and so has become a job of its own."""
        child_id = self.call_id(step)
        if step.sent or not await patiently(partial(self._parts.records.get, child_id)):
            return None
        stored = await self._parts.watch.until(child_id, rests, None)
        if not (stored and stored.status):
            # The gateway is closing.
            raise asyncio.CancelledError
        result = stored.status.result
        if result.error and not stored.job.ended:
            return Waiting(result.error, self._parts.clock.time() + JOB_KEPT_SECONDS, is_job=True)
        record = self.record(step, call, result)
        return structs.replace(record, job_id=child_id, job_impact=Impact(stored.status.impact))

    async def _unless_held(
        self, step: StepRecord, call: Call, record: CallRecord
    ) -> CallRecord | Waiting:
        error = record.result.error
        if error and error.approval_id:
            await self._journal.save(replace(step, approval_id=error.approval_id))
            self._parts.dispatcher.publish(structs.replace(record, job_id=self._request.id))
            return await self.try_once(
                step, call.requester.identity.parent, call.requester.deadline
            )
        if error and error.code is Code.UNAUTHENTICATED and call.requester.identity.verified:
            self._parts.tokens.drop(self._request.id, call.requester.identity.token)
            return self._token_wait(step, call)
        return record

    def _lacks_token(self, call: Call) -> bool:
        """A plain workflow could not wait half way, so it needs a token before it starts."""
        waits_by_step = self._request.durable and not call.requester.identity.parent
        missing = call.requester.identity.token is _EXPIRED
        return missing and not waits_by_step and self._parts.policy.needs_token(call.skill)

    def _token_wait(self, step: StepRecord, call: Call) -> CallRecord | Waiting:
        request = self._request
        until = request.created_at + _TOKEN_WAIT_SECONDS
        # Nobody can resume the step of a plain workflow.
        if self._parts.clock.time() < until and (request.parent_is_job or not request.parent):
            return reports.token_wait(call.skill, lineage(request.id)[0], until)
        message = f"{call.skill} was not run, since its user's token did not come in time."
        return self._unrun(step, call, Failure(Code.UNAUTHENTICATED, Stage.AUTHORIZE, message))

    def _unrun(self, step: StepRecord, call: Call, failure: Failure) -> CallRecord:
        return self.record(step, call, Result(call.skill, self._request.trace_id, error=failure))


def pauses() -> Iterator[float]:
    """The seconds between tries."""
    return chain((0.1, 0.2, 0.4, 0.8, 1.6), repeat(2))


def _is_own_trouble(record: CallRecord) -> bool:
    """The gateway has no slot for the call, or its store is down."""
    error = record.result.error
    own = (Code.OVERLOADED, Stage.ROUTE), (Code.UNAVAILABLE, Stage.EXECUTE)
    return not record.attempts and error is not None and (error.code, error.stage) in own
