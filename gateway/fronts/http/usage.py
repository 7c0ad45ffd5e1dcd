"""Who calls what, and how many model tokens that takes."""

import heapq
from dataclasses import dataclass
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta

from skillway.clock import Clock
from skillway.contracts.contract import NAME
from skillway.contracts.times import IsoTime, iso_time
from skillway.contracts.versions import is_version
from skillway.gateway.access import rules
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, json_endpoint
from skillway.gateway.fronts.http.openapi.spec import Tag, Version
from skillway.gateway.fronts.http.periods import Moment, unix_time
from skillway.gateway.fronts.http.reading import bad_request
from skillway.gateway.store.audit import AuditLog
from skillway.gateway.store.usage import Grouping, Totals, Usage


class _Query(msgspec.Struct):
    by: Grouping = Grouping.SKILL
    since: Moment = "30d"
    until: Moment | None = None
    skill: str | None = None
    version: Version | None = None
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 1000


class UsageRow(msgspec.Struct, omit_defaults=True):
    """Of the last four fields, a row has only those that the report is grouped by."""

    calls: int
    errors: int
    chats: int
    input_tokens: int
    output_tokens: int
    last_at: IsoTime
    caller: str | msgspec.UnsetType | None = msgspec.UNSET
    user: str | msgspec.UnsetType | None = msgspec.UNSET
    skill: str | msgspec.UnsetType | None = msgspec.UNSET
    version: str | msgspec.UnsetType | None = msgspec.UNSET


@dataclass(frozen=True, slots=True)
class UsageReport:
    by: Grouping
    since: Annotated[
        IsoTime, Meta(description="Later than asked for, if the audit log starts later.")
    ]
    rows: Annotated[list[UsageRow], Meta(description="The busiest first.")]
    omitted: Annotated[int, Meta(description="How many more rows there are past `limit`.")]


def usage_endpoint(usage: Usage, log: AuditLog, clock: Clock) -> Endpoint:
    @json_endpoint(
        "GET /v1/usage", Rule.CALLER, "getUsage", Tag.GATEWAY, refusals=[413], needs_snapshot=False
    )
    async def report(request: web.Request, requester: Requester, query: _Query) -> UsageReport:
        """Calls, errors and model tokens of the skills that the caller administers."""
        now = clock.time()
        skills = rules.audited_skills(requester.identity, query.skill)
        if query.skill and not NAME.fullmatch(query.skill):
            raise bad_request("`skill` must be the whole name of one skill.")
        if query.version and not is_version(query.version):
            raise bad_request("`version` must be an exact version, such as 1.2.0 or 1.2.0+4f2a9c1.")
        since = max(unix_time(query.since, now), log.kept_since)
        until = unix_time(query.until, now) if query.until else None
        skills = (query.skill,) if query.skill else skills
        await log.flush()
        found = await usage.totals(query.by, skills, since, until, query.version)
        busiest = heapq.nlargest(query.limit, found, lambda k: found[k].calls + found[k].chats)
        rows = [_row(query.by, key, found[key]) for key in busiest]
        return UsageReport(query.by, iso_time(since), rows, len(found) - len(rows))

    return report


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
