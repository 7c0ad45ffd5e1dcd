"""What the fronts do alike: read a request's headers, refuse it, list tools and run them."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Failure, Refusal, Stage
from skillway.contracts.limits import LONGEST_TIMEOUT_SECONDS
from skillway.contracts.result import Result
from skillway.gateway.access.identity import NOBODY, Identity
from skillway.gateway.calls.call import Call, Origin, Requester
from skillway.gateway.dispatch.pipeline import check_label
from skillway.gateway.fronts.core import Core, ToolSearch

Header = Callable[[str], str | None]

_TOOLS_FOR_A_QUERY = 5
# The answer must still reach a caller who is about to give up.
_REPLY_SECONDS = 0.03


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments_json: str


async def authenticate(core: Core, header: Header) -> Identity:
    if user := header("x-user-id") or None:
        check_label("X-User-Id", user)
    return await core.access.authenticate(header("authorization"), user)


def requester_of(identity: Identity, header: Header, timeout: float | None = None) -> Requester:
    if text := header("x-timeout"):
        timeout = min(timeout or LONGEST_TIMEOUT_SECONDS, _seconds(text))
    deadline = (
        None if timeout is None else time.time() + timeout - min(_REPLY_SECONDS, timeout / 10)
    )
    if parent := identity.parent:
        deadline = min(deadline or parent.deadline, parent.deadline)
        return Requester(identity, parent.session, UTC, header("traceparent"), deadline)
    if session := header("x-session-id") or None:
        check_label("A session", session)
    zone = header("x-time-zone")
    return Requester(
        identity, session, _zone(zone) if zone else UTC, header("traceparent"), deadline
    )


def in_session(requester: Requester, session: str | None) -> Requester:
    """A session named in the request wins over one in a header."""
    if not session or requester.identity.parent:
        return requester
    check_label("A session", session)
    return replace(requester, session=session)


def turned_away(
    core: Core, who: Identity | None, header: Header, request: str, skill: str, failure: Failure
) -> Result:
    """The result of a request that was refused outside the call path."""
    with core.tracing.span("refusal", header("traceparent")) as span:
        span.fail(failure.code)
    core.auditor.refusal(who or NOBODY, request, skill, failure, span.trace_id)
    return Result(skill[:80], span.trace_id, error=failure)


async def list_tools(
    core: Core, search: ToolSearch, requester: Requester, query: str, limit: int | None
) -> list[Contract]:
    if query.strip():
        views = await search(requester, query, limit or _TOOLS_FOR_A_QUERY)
    else:
        views = core.router.offered(requester.identity)[:limit]
    return await core.router.show(requester, views)


async def run_tool_calls(
    core: Core, requester: Requester, tool_calls: Sequence[ToolCall], key: str | None
) -> list[Result]:
    with core.tracing.span("tool_calls", requester.traceparent) as span:
        requester = replace(requester, traceparent=span.traceparent)
        calls = [
            Call(
                requester,
                tool_call.name,
                tool_call.arguments_json,
                Origin.MODEL,
                # Not the call's id: some providers number those from 0 in every reply.
                idempotency_key=f"{key}:{place}" if key else None,
                tool_call_id=tool_call.id,
            )
            for place, tool_call in enumerate(tool_calls)
        ]
        return await core.dispatcher.dispatch_all(calls)


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= LONGEST_TIMEOUT_SECONDS:
            return float(text)
    message = "X-Timeout must be a number of seconds above 0, and at most a day."
    raise Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, message)


def _zone(name: str) -> tzinfo:
    try:
        if name[0] in "+-":
            return datetime.strptime(name, "%z").tzinfo or UTC
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        message = "X-Time-Zone must be a name such as Asia/Shanghai, or an offset such as +08:00."
        raise Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, message) from None
