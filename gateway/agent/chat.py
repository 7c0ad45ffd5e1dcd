"""Chat as the fronts see it: a request goes in, and events come out.

Every request that reaches `Chat.events` leaves exactly one audit record. One that is turned away
is recorded at once. Any other is answered by a task, and is recorded by that task's done callback,
which runs once however the task ends.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from skillway.clock import Clock
from skillway.contracts.errors import Stage
from skillway.gateway.access.identity import Identity
from skillway.gateway.agent.errors import ChatError, is_unforeseen
from skillway.gateway.agent.events import Emit, Event, Heartbeat, Started
from skillway.gateway.agent.ledger import ToolCallRecord
from skillway.gateway.agent.loop import Agent
from skillway.gateway.agent.model.reply import Reply
from skillway.gateway.agent.repeats import Repeats
from skillway.gateway.agent.request import ChatRequest
from skillway.gateway.agent.tally import Tally
from skillway.gateway.calls.call import Requester, check_label
from skillway.gateway.telemetry.auditing import Auditor
from skillway.tasks import Tasks
from skillway.transport.tracing import Span, Tracing

_MOST_AT_ONCE = 256
_CALLER_LEFT = "The connection closed before the answer was complete."

log = logging.getLogger(__name__)


class Chat:
    """Admits, answers and records chat requests. `agent` is None without a model server."""

    def __init__(
        self,
        agent: Agent | None,
        repeats: Repeats,
        auditor: Auditor,
        tracing: Tracing,
        clock: Clock,
    ) -> None:
        self._agent = agent
        self._repeats = repeats
        self._auditor = auditor
        self._tracing = tracing
        self._clock = clock
        self._under_way: Counter[str] = Counter()
        self.answers = Tasks()

    async def models(self) -> list[dict[str, Any]]:
        return await self._agent.model.listing() if self._agent else []

    async def events(
        self, request: ChatRequest, requester: Requester, key: str | None
    ) -> AsyncGenerator[list[Event]]:
        """Yields events in batches, so that a front can send each batch in one write.

        Raises `ChatError`. Without an idempotency key, closing the generator stops the answer.
        """
        span = self._tracing.span("invoke_agent", requester.traceparent)
        span.set(
            {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": requester.session}
        )
        requester = replace(requester, traceparent=span.traceparent)
        tally = Tally(requester, request.model, span.trace_id, self._clock)
        try:
            agent, caller = self._admitted(requester.identity), requester.identity.caller
        except ChatError as error:
            with span:
                failure = _failed(error, span, tally)
            self._auditor.chat(tally.record())
            raise failure from None
        # The queue needs no bound: it holds no more than the answer, which is in memory anyway.
        events: asyncio.Queue[Event | ChatError] = asyncio.Queue()
        self._under_way[caller] += 1
        task = self.answers.spawn(self._answer(agent, request, requester, key, events, span, tally))
        requester.allowance.hold_for(task)
        task.add_done_callback(partial(self._ended, caller, events, tally))
        try:
            while True:
                batch: list[Event] = []
                for event in await _waiting(events, agent.settings.heartbeat_seconds):
                    if isinstance(event, ChatError):
                        yield batch
                        raise event
                    batch.append(event)
                    if isinstance(event, Reply):
                        yield batch
                        return
                yield batch
        finally:
            if not key and task.cancel():
                tally.failed(ChatError(499, "cancelled", _CALLER_LEFT))

    def _admitted(self, identity: Identity) -> Agent:
        if self._agent is None:
            message = "This gateway has no model. Start it with --model-url."
            raise ChatError(503, "unavailable", message, stage=Stage.ROUTE)
        if not identity.grants.skills.patterns:
            message = f"Chat is for callers with a skill, and no role gives {identity.caller} one."
            raise ChatError(403, "forbidden", message, stage=Stage.AUTHORIZE)
        most = self._agent.access.limits.calls_in_flight
        if self._under_way.total() + self._under_way[identity.caller] >= most:
            message = "Too many answers are under way (limits.calls_in_flight). Try again shortly."
            raise ChatError(429, "overloaded", message, retryable=True, stage=Stage.AUTHORIZE)
        return self._agent

    def _ended(
        self,
        caller: str,
        events: asyncio.Queue[Event | ChatError],
        tally: Tally,
        task: asyncio.Task[None],
    ) -> None:
        self._under_way -= Counter([caller])
        if task.cancelled():
            # If it was the caller who left, the tally keeps that as the first failure.
            error = ChatError(503, "unavailable", "The gateway shut down mid-answer.")
            tally.failed(error)
            error.trace_id = tally.trace_id
            events.put_nowait(error)
        self._auditor.chat(tally.record())

    async def _answer(
        self,
        agent: Agent,
        request: ChatRequest,
        requester: Requester,
        key: str | None,
        events: asyncio.Queue[Event | ChatError],
        span: Span,
        tally: Tally,
    ) -> None:
        emit: Emit = events.put_nowait
        with span:
            try:
                tally.model = await agent.model.name_for(request.model)
                request = replace(request, model=tally.model)
                emit(Started(span.trace_id, request.model))
                answer = partial(agent.answer, request, requester, emit, tally)
                if key:
                    check_label("An idempotency key", key)
                    once = self._repeats.once(request, requester, key, emit, answer)
                    reply, tally.replayed = await once
                else:
                    reply = await answer(_no_journal)
            except Exception as error:
                events.put_nowait(_failed(error, span, tally))
            else:
                emit(reply)


async def _waiting(
    events: asyncio.Queue[Event | ChatError], seconds: float
) -> list[Event | ChatError]:
    """The queued events, or a heartbeat if none arrives within `seconds`."""
    try:
        async with asyncio.timeout(seconds):
            first = await events.get()
    except TimeoutError:
        return [Heartbeat()]
    return [first, *(events.get_nowait() for _ in range(min(events.qsize(), _MOST_AT_ONCE - 1)))]


async def _no_journal(_: Sequence[ToolCallRecord]) -> None:
    """Without an idempotency key a repeat cannot be recognised, so nothing is stored for one."""


def _failed(error: Exception, span: Span, tally: Tally) -> ChatError:
    """Notes the error in the span and the tally, and gives what the caller is told."""
    if is_unforeseen(error):
        log.error("Chat failed", exc_info=error, extra={"trace_id": span.trace_id})
    failure = ChatError.from_exception(error, span.trace_id)
    span.fail(failure.code)
    tally.failed(failure)
    failure.trace_id = span.trace_id
    return failure
