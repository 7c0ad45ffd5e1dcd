"""Skills as a model's tools: listing them, and running a batch of a model's calls."""

import hashlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.limits import LABEL_CHARACTERS
from skillway.contracts.result import Result
from skillway.discovery.snapshot import SkillView
from skillway.gateway.access.access import Access
from skillway.gateway.calls.call import Call, Origin, Requester, check_label
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.routing.router import Router
from skillway.transport.tracing import Tracing

# The offered skills that best fit a query, at most so many, the best first.
ToolSearch = Callable[[Requester, str, int], Awaitable[Sequence[SkillView]]]

_TOOLS_FOR_A_QUERY = 5


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments_json: str


@dataclass(frozen=True, slots=True)
class Tools:
    _router: Router
    _search: ToolSearch
    _dispatcher: Dispatcher
    _access: Access
    _tracing: Tracing

    async def listed(self, requester: Requester, query: str, limit: int | None) -> list[Contract]:
        if query.strip():
            views = await self._search(requester, query, limit or _TOOLS_FOR_A_QUERY)
        else:
            views = self._router.offered(requester.identity)[:limit]
        return await self._router.show(requester, views)

    def check_count(self, tool_calls: int) -> None:
        most = self._access.limits.tool_calls
        if tool_calls > most:
            message = f"A request may hold {most} tool calls (limits.tool_calls). Send fewer."
            raise Refusal(Code.TOO_LARGE, Stage.PARSE, message)

    async def run(
        self, requester: Requester, tool_calls: Sequence[ToolCall], key: str | None
    ) -> list[Result]:
        if key:
            check_label("An idempotency key", key)
        with self._tracing.span("tool_calls", requester.traceparent) as span:
            requester = replace(requester, traceparent=span.traceparent)
            calls = [
                Call(
                    requester,
                    tool_call.name,
                    tool_call.arguments_json,
                    Origin.MODEL,
                    idempotency_key=_key_at(key, place) if key else None,
                    tool_call_id=tool_call.id,
                )
                for place, tool_call in enumerate(tool_calls)
            ]
            return await self._dispatcher.dispatch_all(calls)


def _key_at(key: str, place: int) -> str:
    """Not the tool call's id, since some providers number those from 0 in every reply."""
    own = f"{key}:{place}"
    return own if len(own) <= LABEL_CHARACTERS else hashlib.sha256(own.encode()).hexdigest()
