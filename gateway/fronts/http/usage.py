"""Who calls what, and how many model tokens that takes."""

import heapq
from dataclasses import dataclass
from typing import Annotated

import msgspec
from aiohttp import web

from skillway.clock import Clock
from skillway.contracts.contract import NAME
from skillway.contracts.times import iso_time
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.audit import administered
from skillway.gateway.fronts.http.endpoint import Endpoint, bad_request, json_reply, read_query
from skillway.gateway.fronts.http.periods import unix_time
from skillway.gateway.store.audit import AuditLog
from skillway.gateway.store.usage import Grouping, Totals, Usage


class _Query(msgspec.Struct):
    by: Grouping = Grouping.SKILL
    since: str = "30d"
    until: str | None = None
    skill: str | None = None
    limit: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 1000


class UsageRow(msgspec.Struct, omit_defaults=True):
    """It has the fields that the report is grouped by, each null where a call or chat had none."""

    calls: int
    errors: int
    chats: int
    input_tokens: int
    output_tokens: int
    last_at: str
    caller: str | msgspec.UnsetType | None = msgspec.UNSET
    user: str | msgspec.UnsetType | None = msgspec.UNSET
    skill: str | msgspec.UnsetType | None = msgspec.UNSET
    version: str | msgspec.UnsetType | None = msgspec.UNSET


@dataclass(frozen=True, slots=True)
class UsageReport:
    by: Grouping
    # Later than was asked for, if the audit log does not reach back that far.
    since: str
    # The busiest first.
    rows: list[UsageRow]
    # How many more rows there are past `limit`.
    omitted: int


def usage_endpoint(usage: Usage, log: AuditLog, clock: Clock) -> Endpoint:
    async def report(request: web.Request, requester: Requester) -> web.Response:
        asked, now = read_query(request, _Query), clock.time()
        skills = administered(requester.identity, asked.skill)
        if asked.skill and not NAME.fullmatch(asked.skill):
            raise bad_request("`skill` must be the whole name of one skill.")
        since = max(unix_time(asked.since, now), log.kept_since)
        until = unix_time(asked.until, now) if asked.until else None
        found = await usage.totals(asked.by, [asked.skill] if asked.skill else skills, since, until)
        busiest = heapq.nlargest(asked.limit, found, lambda k: found[k].calls + found[k].chats)
        rows = [_row(asked.by, key, found[key]) for key in busiest]
        return json_reply(UsageReport(asked.by, iso_time(since), rows, len(found) - len(rows)))

    return Endpoint("GET", "/v1/usage", Rule.CALLER, report, needs_snapshot=False)


def _row(by: Grouping, key: tuple[str | None, ...], totals: Totals) -> UsageRow:
    return UsageRow(
        totals.calls,
        totals.errors,
        totals.chats,
        totals.input_tokens,
        totals.output_tokens,
        iso_time(totals.last_at),
        **{column: value or None for column, value in zip(by.columns, key, strict=True)},
    )
