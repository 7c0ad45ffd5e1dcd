"""Takes a call along the call path, and sees that it ends in exactly one record."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

from opentelemetry.trace import SpanKind

from skillway.contracts.contract import Effect
from skillway.contracts.errors import Failure, Refusal
from skillway.contracts.result import Result
from skillway.gateway.calls.call import Call, CallRecord, CallState
from skillway.gateway.dispatch import failures
from skillway.gateway.dispatch.pipeline import Pipeline
from skillway.gateway.telemetry.auditing import new_id
from skillway.tasks import Tasks
from skillway.transport.tracing import Tracing

log = logging.getLogger(__name__)

Observer = Callable[[CallRecord], None]


class Dispatcher:
    def __init__(self, path: Pipeline, observers: Sequence[Observer], tracing: Tracing) -> None:
        self._path = path
        self._tracing = tracing
        self._observers = observers
        self._outliving = Tasks()

    async def dispatch(self, call: Call) -> Result:
        """Never raises: a refusal is a result too."""
        return (await self.record_of(call)).result

    async def dispatch_all(self, calls: Sequence[Call]) -> list[Result]:
        """Side by side. One that fails does not stop the others."""
        if len(calls) == 1:
            return [await self.dispatch(calls[0])]
        return await asyncio.gather(*map(self.dispatch, calls))

    async def record_of(self, call: Call) -> CallRecord:
        known = call.skill in self._path.catalogue.snapshot
        name = f"execute_tool {call.skill}" if known else "execute_tool"
        span = self._tracing.span(name, call.requester.traceparent, SpanKind.INTERNAL)
        state = CallState(new_id(), call, span, time.time())
        if call.idempotency_key is None and self._path.only_reads(call):
            return await self._run(state)
        return await self._run_apart(state)

    async def drain(self) -> None:
        await self._outliving.wait()
        while self._path.admission.in_flight:  # noqa: ASYNC110 (an event would cost every call)
            await asyncio.sleep(0.02)

    async def _run_apart(self, state: CallState) -> CallRecord:
        """In a task of its own, so that a write that has begun outlives its caller."""
        call, task = state.call, self._outliving.spawn(self._run(state))
        # A workflow waits past its deadline, since it may have to undo this call.
        deadline = None if call.requester.identity.parent else call.requester.deadline
        try:
            await asyncio.wait([task], timeout=deadline and deadline - time.time())
        finally:
            if not task.done():
                state.abandoned = True
                reading = state.running and state.running.effect == Effect.READ
                if reading and call.idempotency_key is None:
                    task.cancel()
        if task.done():
            return task.result()
        return state.end(_cut_short(state), time.time())

    async def _run(self, state: CallState) -> CallRecord:
        call, span = state.call, state.span
        with span:
            try:
                result = await self._path.follow(state)
            except Refusal as refusal:
                result = _failed(state, refusal.failure)
            except asyncio.CancelledError:
                state.abandoned = True
                self._end(state, _cut_short(state))
                raise
            except Exception:
                log.exception("A call of %r failed", call.skill, extra={"trace_id": span.trace_id})
                tell = failures.outcome_unknown if state.ran else failures.unavailable
                result = _failed(state, tell(call.skill))
            return self._end(state, result)

    def _end(self, state: CallState, result: Result) -> CallRecord:
        record, call = state.end(result, time.time()), state.call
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
        for observer in self._observers:
            try:
                observer(record)
            except Exception:
                log.exception("An observer of calls failed", extra={"trace_id": record.trace_id})
        return record


def _failed(state: CallState, failure: Failure) -> Result:
    version = state.plan.contract.version if state.plan else None
    return Result(state.call.skill[:80], state.span.trace_id, error=failure, version=version)


def _cut_short(state: CallState) -> Result:
    """What can be said when the caller stops waiting."""
    plan, skill = state.plan, state.call.skill
    versions = (plan.contract, *plan.fallbacks) if plan else ()
    if state.ran and not all(map(failures.repeatable, versions)):
        return _failed(state, failures.outcome_unknown(skill))
    return _failed(state, failures.timed_out(skill))
