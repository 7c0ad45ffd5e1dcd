"""Takes a call through the pipeline, and sees that it ends in exactly one record.

A read runs in its caller's task, and is cancelled with it. Any other call, and any with a key, runs
in a task of its own: its caller may stop waiting, and is then told what is known so far, while the
call runs to its end and leaves its record then.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from msgspec import structs
from opentelemetry.trace import SpanKind

from skillway.clock import Clock
from skillway.contracts.errors import Refusal
from skillway.contracts.result import Result
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.nesting import Impact, Parent, Purpose, Step
from skillway.gateway.calls.call import Call
from skillway.gateway.calls.record import CallRecord, new_id
from skillway.gateway.capacity.admission import Admission
from skillway.gateway.dispatch.call_state import CallState
from skillway.gateway.dispatch.job_port import JobPort
from skillway.gateway.dispatch.pipeline import Pipeline
from skillway.tasks import Tasks
from skillway.transport.tracing import Tracing

log = logging.getLogger(__name__)

# An observer gets every record. It runs in the call's own task, so it must not block.
Observer = Callable[[CallRecord], None]


@dataclass(frozen=True, slots=True)
class Dispatcher:
    """The entry to the call path, for the fronts, jobs and the gateway's own calls."""

    _pipeline: Pipeline
    _catalogue: Catalogue
    _admission: Admission
    _jobs: JobPort
    _observers: Sequence[Observer]
    _tracing: Tracing
    _clock: Clock
    _random: Random
    _detached: Tasks = field(default_factory=Tasks)

    async def dispatch(self, call: Call) -> Result:
        """Never raises: a refusal is a result too."""
        return (await self.record_of(call)).result

    async def record_of(self, call: Call) -> CallRecord:
        state, parent = self._begin(call), call.requester.identity.parent
        only_reads = self._catalogue.only_reads(call.skill)
        if parent and not only_reads and call.skill in self._catalogue.snapshot:
            # If the workflow ends first, this is all that is known of the step.
            parent.steps[state.id] = Step(call.skill, Impact.UNKNOWN, _compensates(call))
        if only_reads and call.idempotency_key is None and not call.as_job:
            record = await self._run(state, self._end)
        else:
            record = await self._run_detached(state)
        return await self.after_job(record) if record.job_id and not call.as_job else record

    async def run_for_job(self, call: Call, keep: Observer) -> None:
        """Makes one try of a job's call. `keep` gets the record, even if the try is cancelled.

        Nothing is published here, because the job publishes only the record of its last try.
        """
        await self._run(self._begin(call), keep)

    def publish(self, record: CallRecord) -> None:
        for observer in self._observers:
            try:
                observer(record)
            except Exception:
                log.exception("An observer of calls failed", extra={"trace_id": record.trace_id})

    async def after_job(self, record: CallRecord) -> CallRecord:
        """Waits for the job that has taken the call over."""
        assert record.job_id
        if status := await self._jobs.outcome(record.job_id, record.call.requester):
            record = structs.replace(record, result=status.result, job_impact=Impact(status.impact))
        if parent := record.call.requester.identity.parent:
            _note_step(parent, record)
        return record

    async def drain(self) -> None:
        await self._detached.wait()
        while self._admission.in_flight:  # noqa: ASYNC110 (an event would cost every call)
            await asyncio.sleep(0.02)

    def _begin(self, call: Call) -> CallState:
        known, now = call.skill in self._catalogue.snapshot, self._clock.time()
        name = f"execute_tool {call.skill}" if known else "execute_tool"
        span = self._tracing.span(name, call.requester.traceparent, SpanKind.INTERNAL)
        return CallState(
            call.job.call_id if call.job else new_id(now, self._random), call, span, now
        )

    async def _run_detached(self, state: CallState) -> CallRecord:
        call, task = state.call, self._detached.spawn(self._run(state, self._end))
        call.requester.allowance.hold_for(task)
        # A workflow waits past its deadline, since it may have to undo this call.
        deadline = None if call.requester.identity.parent else call.requester.deadline
        try:
            await asyncio.wait([task], timeout=deadline and deadline - self._clock.time())
        finally:
            if not task.done():
                self._pipeline.abandon(state)
                if state.attempts and state.attempts.only_reading and call.idempotency_key is None:
                    task.cancel()
        if task.done():
            return task.result()
        return state.record(self._pipeline.result_so_far(state), self._clock.time())

    async def _run(self, state: CallState, end: Observer) -> CallRecord:
        with state.span:
            try:
                result = await self._pipeline.run(state)
            except Refusal as refusal:
                result = _refused(state, refusal)
            except asyncio.CancelledError:
                self._pipeline.abandon(state)
                end(self._record(state, self._pipeline.result_so_far(state)))
                raise
            except Exception:
                trace = {"trace_id": state.span.trace_id}
                log.exception("A call of %r failed", state.call.skill, extra=trace)
                result = self._pipeline.result_so_far(state)
            end(record := self._record(state, result))
            return record

    def _record(self, state: CallState, result: Result) -> CallRecord:
        record, call = state.record(result, self._clock.time()), state.call
        state.span.set(
            {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": result.skill,
                "gen_ai.tool.call.id": call.tool_call_id,
                "gen_ai.conversation.id": call.requester.session,
                "skillway.caller": call.requester.identity.caller,
                "skillway.version": result.version,
            }
        )
        if result.error:
            state.span.fail(result.error.code)
        return record

    def _end(self, record: CallRecord) -> None:
        if parent := record.call.requester.identity.parent:
            _note_step(parent, record)
        # If the call has become a job, the job publishes its one record when it ends.
        if not record.job_id:
            self.publish(record)


def _refused(state: CallState, refusal: Refusal) -> Result:
    failure, version = refusal.failure, state.plan.contract.version if state.plan else None
    # Its advice would not hold for a workflow, or for a job whose earlier steps have run.
    if state.call.requester.identity.parent or state.call.job:
        failure = replace(failure, message=refusal.cause)
    return Result(state.call.skill[:80], state.span.trace_id, error=failure, version=version)


def _note_step(parent: Parent, record: CallRecord) -> None:
    if (held := record.held) or record.impact is not Impact.NONE:
        step = Step(record.call.skill, record.impact, _compensates(record.call), held)
        parent.steps[record.id] = step
    else:
        parent.steps.pop(record.id, None)


def _compensates(call: Call) -> bool:
    return call.own_purpose is Purpose.COMPENSATION
