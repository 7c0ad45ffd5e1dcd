"""Reading the audit log."""

from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from aiohttp import web

from skillway.clock import Clock
from skillway.contracts.limits import MIB
from skillway.contracts.times import iso_time
from skillway.gateway.access import rules
from skillway.gateway.access.identity import Identity
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, bad_request, json_reply, read_query
from skillway.gateway.fronts.http.periods import unix_time
from skillway.gateway.store.audit import AuditLog
from skillway.gateway.store.audit_query import AuditQuery, Side
from skillway.gateway.store.audit_rows import AuditRow
from skillway.gateway.store.paging import CURSOR_PATTERN, Position
from skillway.gateway.store.scores import Scores
from skillway.gateway.telemetry.signals import Signal

_Text = Annotated[str, msgspec.Meta(pattern="^[^\x00\ud800-\udfff]*$")] | None
_PAGE_MEMORY_BYTES = 6 * MIB
_COLUMNS = ("skill", "caller", "user", "kind", "trace_id")


class _Filters(msgspec.Struct):
    skill: _Text = None
    version: _Text = None
    caller: _Text = None
    user: _Text = None
    kind: _Text = None
    outcome: _Text = None
    failed: bool = False
    trace_id: _Text = None
    rollout: _Text = None
    side: Side | None = None
    signal: Signal | None = None
    slower_than_ms: Annotated[float, msgspec.Meta(ge=0)] = 0
    since: str | None = None
    until: str | None = None
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100
    cursor: Annotated[str, msgspec.Meta(pattern=CURSOR_PATTERN)] | None = None

    def query(self, skills: tuple[str, ...], now: float) -> AuditQuery:
        if (self.side or self.signal) and not self.rollout:
            raise bad_request("`side` and `signal` need the id of a rollout in `rollout`.")
        return AuditQuery(
            skills,
            [(name, value) for name in _COLUMNS if (value := getattr(self, name))],
            since=unix_time(self.since, now) if self.since else None,
            until=unix_time(self.until, now) if self.until else None,
            before=Position.from_cursor(self.cursor),
            limit=self.limit,
            version=self.version,
            outcome=self.outcome,
            failed=self.failed,
            rollout=self.rollout,
            side=self.side,
            signal=self.signal,
            slower_than=self.slower_than_ms / 1000,
        )


@dataclass(frozen=True, slots=True)
class AuditPage:
    records: list[dict[str, Any]]
    # Pass it to get the next page. A page may be empty and still have one.
    cursor: str | None
    # With `trace_id`: how many of the trace's records are of skills that the reader is no admin of.
    hidden: int


def audit_endpoints(log: AuditLog, scores: Scores, clock: Clock) -> list[Endpoint]:
    async def audit(request: web.Request, requester: Requester) -> web.Response:
        filters = read_query(request, _Filters)
        skills = administered(requester.identity, filters.skill)
        await requester.allowance.take(_PAGE_MEMORY_BYTES)
        rows, last = await log.find(filters.query(skills, clock.time()))
        await requester.allowance.turn(sum(len(row.details) for row in rows))
        scored, hidden = {}, 0
        if filters.rollout:
            scored = await scores.of_calls(filters.rollout, [row.id for row in rows])
        if filters.trace_id and rows and "*" not in skills:
            hidden = await log.count_hidden(rows[0].trace_id, skills)
        records = [_record(row, scored.get(row.id)) for row in rows]
        return json_reply(AuditPage(records, last.cursor if last else None, hidden))

    return [Endpoint("GET", "/v1/audit", Rule.CALLER, audit, needs_snapshot=False)]


def administered(identity: Identity, skill: str | None) -> tuple[str, ...]:
    """The patterns of the skills whose records the identity may read."""
    if skill:
        rules.require_admin(identity, skill)
    elif not identity.grants.admin.patterns:
        raise rules.forbidden("Reading the audit log needs a role with `admin`.")
    return tuple(identity.grants.admin.patterns)


def _record(row: AuditRow, score: float | None) -> dict[str, Any]:
    details = msgspec.json.decode(row.details, type=dict[str, msgspec.Raw])
    document = row._asdict() | details | {"at": iso_time(row.at)}
    del document["details"], document["format"]
    return document if score is None else document | {"score": score}
