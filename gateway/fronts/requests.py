"""Reads the headers that every front takes."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from skillway.contracts import json_text
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.limits import LONGEST_TIMEOUT_SECONDS, REQUEST_VALUES
from skillway.gateway.access.identity import Identity
from skillway.gateway.calls.call import Requester, check_label
from skillway.gateway.capacity.allowance import Allowance
from skillway.gateway.dispatch.deadlines import caller_deadline

Header = Callable[[str], str | None]

_BYTES_FOR_A_VALUE = 100


def requester_of(
    identity: Identity, header: Header, timeout: float | None, now: float, allowance: Allowance
) -> Requester:
    if text := header("x-timeout"):
        timeout = min(timeout or LONGEST_TIMEOUT_SECONDS, _seconds(text))
    deadline = caller_deadline(timeout, identity.parent, now)
    if parent := identity.parent:
        return Requester(identity, parent.session, UTC, header("traceparent"), deadline, allowance)
    if session := header("x-session-id") or None:
        check_label("A session", session)
    zone = header("x-time-zone")
    return Requester(
        identity, session, _zone(zone) if zone else UTC, header("traceparent"), deadline, allowance
    )


def in_session(requester: Requester, session: str | None) -> Requester:
    """A session named in the request wins over one in a header."""
    if not session or requester.identity.parent:
        return requester
    check_label("A session", session)
    return replace(requester, session=session, implicit_session=False)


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


async def make_room_to_parse(text: bytes, allowance: Allowance) -> None:
    """Reserves memory for JSON whose parsed values are kept while the request runs."""
    values = json_text.count_values(text)
    if values > REQUEST_VALUES:
        message = f"The request holds more than {REQUEST_VALUES:,} JSON values. Send fewer."
        raise Refusal(Code.TOO_LARGE, Stage.PARSE, message)
    await allowance.take(_BYTES_FOR_A_VALUE * values)
    await allowance.turn(len(text))
