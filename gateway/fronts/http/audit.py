"""Reading the audit log."""

from dataclasses import dataclass
from typing import Annotated, Any, NotRequired, TypedDict, cast

import msgspec
from aiohttp import web
from msgspec import Meta

from skillway.clock import Clock
from skillway.contracts.errors import Code, Stage
from skillway.contracts.limits import MIB
from skillway.contracts.route import Percent
from skillway.contracts.times import IsoTime, iso_time
from skillway.gateway.access import rules
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.calls.call import Origin, Requester
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.approvals import Person
from skillway.gateway.fronts.http.endpoint import Endpoint, json_endpoint
from skillway.gateway.fronts.http.openapi.spec import (
    Cursor,
    NextCursor,
    Tag,
    documented_as,
)
from skillway.gateway.fronts.http.periods import Moment, unix_time
from skillway.gateway.fronts.http.reading import bad_request
from skillway.gateway.store.audit import AuditLog
from skillway.gateway.store.audit_query import AuditQuery, Counted, Side
from skillway.gateway.store.audit_rows import AuditRow, Kind
from skillway.gateway.store.paging import Position
from skillway.gateway.store.scores import Scores
from skillway.gateway.telemetry.auditing import ModelRequest
from skillway.gateway.telemetry.signals import Signal
from skillway.gateway.telemetry.trials import Trial

# Refuses the characters that a database cannot hold.
_Storable = Annotated[str, Meta(pattern="^[^\x00\ud800-\udfff]*$")]
_Text = Annotated[_Storable, documented_as(str)] | None
_PAGE_MEMORY_BYTES = 6 * MIB
_COLUMNS = ("skill", "caller", "user", "kind", "trace_id")


class _Filters(msgspec.Struct):
    skill: _Text = None
    version: Annotated[_Text, Meta(description="Of the call, or of one of its attempts.")] = None
    caller: _Text = None
    user: _Text = None
    kind: Annotated[_Storable, documented_as(Kind)] | None = None
    outcome: Annotated[_Text, Meta(description="Of the call, or of one of its attempts.")] = None
    failed: Annotated[bool, Meta(description="The call or one of its attempts failed.")] = False
    trace_id: Annotated[_Text, Meta(description="A trace id, or its start.")] = None
    rollout: Annotated[_Text, Meta(description="The calls that this rollout counted.")] = None
    side: Annotated[Side | None, Meta(description="Needs `rollout`.")] = None
    signal: Annotated[
        Signal | None, Meta(description="The calls that were bad for it. Needs `rollout`.")
    ] = None
    slower_than_ms: Annotated[
        float, Meta(ge=0, description="The first attempt succeeded, and took at least so long.")
    ] = 0
    since: Moment | None = None
    until: Moment | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: Cursor | None = None

    def for_store(self, skills: tuple[str, ...], now: float) -> AuditQuery:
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


class _Attempt(TypedDict):
    version: str
    instance: str
    started_at: Annotated[float, Meta(description="Unix time.")]
    seconds: float
    code: Code | None
    ran: Annotated[bool, Meta(description="False only if it provably never started.")]


class _OfferedSkill(TypedDict):
    skill: str
    version: str


class _Details(TypedDict, total=False):
    """What telemetry/auditing.py writes into a row's `details`, whose values are served as is."""

    stage: Stage
    message: str
    arguments: Annotated[
        Any,
        Meta(description="Masked. Cut-off text for a long read; null for a replay or a judge."),
    ]
    origin: Origin
    session: str | None
    parent: Annotated[str | None, Meta(description="The id of the call that made this one.")]
    seconds: float
    instance: str | None
    replayed: Annotated[bool, Meta(description="It was answered from its idempotency key.")]
    job: Annotated[str, Meta(description="The job that it is, or is a step of.")]
    resumed: Annotated[bool, Meta(description="It was taken up again after a wait or a crash.")]
    purpose: Annotated[Purpose, Meta(description="Only the gateway's own calls have it.")]
    roles: Annotated[list[str], Meta(description="Those of a caller with a token and no key.")]
    roles_cut: Annotated[bool, Meta(description="`roles` has only those that the config named.")]
    claims: Annotated[
        dict[str, Any], Meta(description="Those that pass_claims or a rule names. Null if absent.")
    ]
    rollout: Trial
    counted: Counted
    attempts: list[_Attempt]
    approval_id: str
    asked_by: Person
    revision: int
    weights: dict[str, Percent]
    request: Annotated[str, Meta(description="The method and path that were refused.")]
    model: str | None
    input_tokens: int
    output_tokens: int
    tokens_estimated: Annotated[bool, Meta(description="The model server left out some counts.")]
    offered: Annotated[list[_OfferedSkill], Meta(description="What a chat's model was shown.")]
    model_requests: list[ModelRequest]


class _AuditRecord(_Details):
    """Which optional fields a record has depends on its kind."""

    id: str
    at: IsoTime
    kind: Kind
    caller: str
    user: str | None
    skill: str
    version: str | None
    outcome: Annotated[
        str, Meta(description="`success`, `started`, an error's code, an answer or an action.")
    ]
    trace_id: str
    score: NotRequired[
        Annotated[float, Meta(description="With the filter `rollout`, if the call was scored.")]
    ]


@dataclass(frozen=True, slots=True)
class _AuditPage:
    """A page may be empty and still have a cursor."""

    records: list[_AuditRecord]
    cursor: NextCursor
    hidden: Annotated[
        int, Meta(description="With `trace_id`: the trace's records that the reader may not see.")
    ]


def audit_endpoints(log: AuditLog, scores: Scores, clock: Clock) -> list[Endpoint]:
    @json_endpoint(
        "GET /v1/audit", Rule.CALLER, "readAudit", Tag.GATEWAY, refusals=[429], needs_snapshot=False
    )
    async def audit(request: web.Request, requester: Requester, query: _Filters) -> _AuditPage:
        """The audit log of the skills that the caller administers, the newest first."""
        skills = rules.audited_skills(requester.identity, query.skill)
        await requester.allowance.take(_PAGE_MEMORY_BYTES)
        rows, last = await log.find(query.for_store(skills, clock.time()))
        await requester.allowance.turn(sum(len(row.details) for row in rows))
        scored, hidden = {}, 0
        if query.rollout:
            scored = await scores.of_calls(query.rollout, [row.id for row in rows])
        if query.trace_id and rows and "*" not in skills:
            hidden = await log.count_hidden(rows[0].trace_id, skills)
        records = [_record(row, scored.get(row.id)) for row in rows]
        return _AuditPage(records, last.cursor if last else None, hidden)

    return [audit]


def _record(row: AuditRow, score: float | None) -> _AuditRecord:
    details = msgspec.json.decode(row.details, type=dict[str, msgspec.Raw])
    document = row._asdict() | details | {"at": iso_time(row.at)}
    del document["details"], document["format"]
    return cast(_AuditRecord, document if score is None else document | {"score": score})
