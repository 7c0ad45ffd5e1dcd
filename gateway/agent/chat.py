"""Chat as the fronts see it: a request goes in, and events come out."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from skillway.contracts.errors import Refusal
from skillway.gateway.access.identity import Identity
from skillway.gateway.agent.errors import ChatError
from skillway.gateway.agent.events import Emit, Event, Heartbeat, Started
from skillway.gateway.agent.ledger import ToolCallRecord
from skillway.gateway.agent.loop import Agent
from skillway.gateway.agent.model.reply import Reply
from skillway.gateway.agent.repeats import Repeats
from skillway.gateway.agent.request import ChatRequest
from skillway.gateway.calls.call import Requester, check_label
from skillway.tasks import Tasks
from skillway.transport.tracing import Tracing

_MOST_AT_ONCE = 256

log = logging.getLogger(__name__)


class Chat:
    """`agent` is None on a gateway that has no model server."""

    def __init__(self, agent: Agent | None, repeats: Repeats, tracing: Tracing) -> None:
        self._agent = agent
        self._repeats = repeats
        self._tracing = tracing
        self._under_way: Counter[str] = Counter()
        self.answers = Tasks()

    async def models(self) -> list[dict[str, Any]]:
        return await self._agent.model.listing() if self._agent else []

    async def events(
        self, request: ChatRequest, requester: Requester, key: str | None
    ) -> AsyncGenerator[list[Event]]:
        """Gives the events that are waiting together, so that a front can send them in one write.

        Raises `ChatError`. With an idempotency key, the answer outlives its listener.
        """
        agent, caller = self._admitted(requester.identity), requester.identity.caller
        # It holds no more than the answer, which is in memory anyway.
        events: asyncio.Queue[Event | ChatError] = asyncio.Queue()
        self._under_way[caller] += 1
        task = self.answers.spawn(self._answer(agent, request, requester, key, events))
        requester.allowance.hold_for(task)
        task.add_done_callback(partial(self._ended, caller, events))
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
            if not key:
                task.cancel()

    def _admitted(self, identity: Identity) -> Agent:
        if self._agent is None:
            message = "This gateway has no model. Start it with --model-url."
            raise ChatError(503, "unavailable", message)
        if not identity.grants.skills.patterns:
            message = f"Chat is for callers with a skill, and no role gives {identity.caller} one."
            raise ChatError(403, "forbidden", message)
        most = self._agent.access.limits.calls_in_flight
        if self._under_way.total() + self._under_way[identity.caller] >= most:
            message = "Too many answers are under way (limits.calls_in_flight). Try again shortly."
            raise ChatError(429, "overloaded", message, retryable=True)
        return self._agent

    def _ended(
        self, caller: str, events: asyncio.Queue[Event | ChatError], task: asyncio.Task[None]
    ) -> None:
        self._under_way -= Counter([caller])
        if task.cancelled():
            events.put_nowait(ChatError(503, "unavailable", "The gateway shut down mid-answer."))

    async def _answer(
        self,
        agent: Agent,
        request: ChatRequest,
        requester: Requester,
        key: str | None,
        events: asyncio.Queue[Event | ChatError],
    ) -> None:
        with self._tracing.span("invoke_agent", requester.traceparent) as span:
            span.set(
                {
                    "gen_ai.operation.name": "invoke_agent",
                    "gen_ai.conversation.id": requester.session,
                }
            )
            requester = replace(requester, traceparent=span.traceparent)
            try:
                request = replace(request, model=await agent.model.name_for(request.model))
                events.put_nowait(Started(span.trace_id, request.model))
                reply = await self._reply(agent, request, requester, key, events.put_nowait)
            except Exception as error:
                failure = _as_chat_error(error, span.trace_id)
                span.fail(failure.code)
                events.put_nowait(failure)
            else:
                events.put_nowait(reply)

    async def _reply(
        self, agent: Agent, request: ChatRequest, requester: Requester, key: str | None, emit: Emit
    ) -> Reply:
        answer = partial(agent.answer, request, requester, emit)
        if not key:
            return await answer(_no_journal)
        check_label("An idempotency key", key)
        return await self._repeats.once(request, requester, key, emit, answer)


async def _waiting(
    events: asyncio.Queue[Event | ChatError], seconds: float
) -> list[Event | ChatError]:
    """At least one event: a heartbeat, if no other comes in time."""
    try:
        async with asyncio.timeout(seconds):
            first = await events.get()
    except TimeoutError:
        return [Heartbeat()]
    return [first, *(events.get_nowait() for _ in range(min(events.qsize(), _MOST_AT_ONCE - 1)))]


async def _no_journal(_: Sequence[ToolCallRecord]) -> None:
    """Without a key, no later request can be known for a repeat."""


def _as_chat_error(error: Exception, trace_id: str) -> ChatError:
    if isinstance(error, ChatError):
        return error
    if isinstance(error, Refusal):
        return ChatError.from_refusal(error)
    log.error("Chat failed", exc_info=error, extra={"trace_id": trace_id})
    return ChatError(500, "internal_error", f"The gateway failed. Trace id: {trace_id}.")
