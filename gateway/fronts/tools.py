"""Skills as a model's tools: listing them, and running a batch of a model's calls."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, starmap
from typing import TypeVar

from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.limits import KIB, LABEL_CHARACTERS
from skillway.contracts.result import Result
from skillway.discovery.snapshot import SkillView
from skillway.gateway.access.access import Access
from skillway.gateway.calls.call import Call, Origin, Requester, check_label
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.routing.router import Router
from skillway.transport.tracing import Tracing

# The offered skills that best fit a query, at most so many, the best first.
ToolSearch = Callable[[Requester, str, int], Awaitable[Sequence[SkillView]]]

T = TypeVar("T")

_TOOLS_FOR_A_QUERY = 5
# Starting a call takes about as long as parsing this much.
_BYTES_FOR_A_CALL = 8 * KIB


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
        await requester.allowance.turn(self._router.listing_bytes)
        views: Iterable[SkillView]
        if query.strip():
            views = await self._search(requester, query, limit or _TOOLS_FOR_A_QUERY)
        else:
            views = islice(self._router.offered(requester.identity).views.values(), limit)
        return await self._router.show(requester, views)

    def check_count(self, tool_calls: int) -> None:
        most = self._access.limits.tool_calls
        if tool_calls > most:
            message = f"A request may hold {most} tool calls (limits.tool_calls). Send fewer."
            raise Refusal(Code.TOO_LARGE, Stage.PARSE, message)

    async def run(
        self,
        requester: Requester,
        tool_calls: Sequence[ToolCall],
        key: str | None,
        encode: Callable[[ToolCall, Result], T],
    ) -> list[T]:
        """Side by side. Each result is encoded as it comes, and then gives its room to the next."""

        async def run_one(place: int, asked: ToolCall) -> T:
            # Otherwise a long batch would start all of its calls before any other call is served.
            await requester.allowance.turn(place * _BYTES_FOR_A_CALL)
            with requester.allowance.separate() as allowance:
                call = Call(
                    replace(requester, traceparent=span.traceparent, allowance=allowance),
                    asked.name,
                    asked.arguments_json,
                    Origin.MODEL,
                    idempotency_key=_key_at(key, place) if key else None,
                    tool_call_id=asked.id,
                    batched=len(tool_calls) > 1,
                )
                result = await self._dispatcher.dispatch(call)
                await allowance.turn(len(result.data_json))
                return encode(asked, result)

        if key:
            check_label("An idempotency key", key)
        with self._tracing.span("tool_calls", requester.traceparent) as span:
            return await asyncio.gather(*starmap(run_one, enumerate(tool_calls)))


def _key_at(key: str, place: int) -> str:
    """Not the tool call's id, since some providers number those from 0 in every reply."""
    own = f"{key}:{place}"
    return own if len(own) <= LABEL_CHARACTERS else hashlib.sha256(own.encode()).hexdigest()
