"""Reading the audit log."""

from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from aiohttp import web

from skillway.contracts.limits import MIB
from skillway.contracts.times import iso_time
from skillway.gateway.access import rules
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, json_reply, read_query
from skillway.gateway.store.audit import AuditLog, AuditQuery, AuditRow

_Text = Annotated[str, msgspec.Meta(pattern="^[^\x00\ud800-\udfff]*$")] | None
_PAGE_MEMORY_BYTES = 6 * MIB
_EXACT = ("skill", "version", "caller", "user", "kind", "outcome", "trace_id")


class _Filters(msgspec.Struct):
    skill: _Text = None
    version: _Text = None
    caller: _Text = None
    user: _Text = None
    kind: _Text = None
    outcome: _Text = None
    trace_id: _Text = None
    since: datetime | None = None
    until: datetime | None = None
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100
    cursor: Annotated[str, msgspec.Meta(pattern=r"^[0-9]+\.[0-9]+_[0-9a-f]+$")] | None = None


def audit_endpoints(log: AuditLog) -> list[Endpoint]:
    async def audit(request: web.Request, requester: Requester) -> web.Response:
        filters, admin = read_query(request, _Filters), requester.identity.grants.admin
        if filters.skill:
            rules.require_admin(requester.identity, filters.skill)
        elif not admin.patterns:
            raise rules.forbidden("Reading the audit log needs a role with `admin`.")
        at, _, last_id = (filters.cursor or "").partition("_")
        query = AuditQuery(
            admin.patterns,
            [(name, value) for name in _EXACT if (value := getattr(filters, name))],
            _unix_time(filters.since),
            _unix_time(filters.until),
            (float(at), last_id) if at else None,
            filters.limit,
        )
        await requester.allowance.take(_PAGE_MEMORY_BYTES)
        rows, more = await log.find(query)
        await requester.allowance.turn(sum(len(row.details) for row in rows))
        cursor = f"{rows[-1].at!r}_{rows[-1].id}" if more else None
        return json_reply({"records": [_document(row) for row in rows], "cursor": cursor})

    return [Endpoint("GET", "/v1/audit", Rule.CALLER, audit, needs_snapshot=False)]


def _unix_time(moment: datetime | None) -> float | None:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


def _document(row: AuditRow) -> dict[str, Any]:
    details = msgspec.json.decode(row.details, type=dict[str, msgspec.Raw])
    document = row._asdict() | details | {"at": iso_time(row.at)}
    del document["details"], document["format"]
    return document
