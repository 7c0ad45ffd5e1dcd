"""Scores the calls of a trace, as their caller or an admin judges them."""

import asyncio
import re
from dataclasses import dataclass

import msgspec

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.gateway.access.identity import Identity
from skillway.gateway.store.audit import FLUSH_SECONDS, AuditLog
from skillway.gateway.store.audit_query import AuditQuery
from skillway.gateway.store.audit_rows import STARTED, AuditRow, Kind
from skillway.gateway.store.scores import Score, Scores
from skillway.gateway.telemetry.trials import Trial

_TRACE_ID = re.compile(r"[0-9a-f]{32}")
# The gateway that served the call may not have written its row yet.
_LOOKS = 6
_MOST_CALLS = 1000


class _Details(msgspec.Struct):
    rollout: Trial | None = None


@dataclass(frozen=True, slots=True)
class FeedbackReceipt:
    """Of the trace's `calls` that the sender may score, `counted` count in a rollout."""

    calls: int
    counted: int


@dataclass(frozen=True, slots=True)
class Feedback:
    """Turns a score for a trace into evidence for the rollouts that served its calls."""

    _audit: AuditLog
    _scores: Scores

    async def give(self, by: Identity, trace_id: str, score: float) -> FeedbackReceipt:
        """A later score for the same call replaces the earlier one."""
        if not 0 <= score <= 1:
            raise Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, "A score is a number from 0 to 1.")
        if not _TRACE_ID.fullmatch(trace_id := trace_id.lower()):
            message = "A trace id has 32 hexadecimal digits. Each result has its own as trace_id."
            raise Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, message)
        rows = [row for row in await self._rows(trace_id) if _may_score(by, row)]
        if not rows:
            raise Refusal(Code.NOT_FOUND, Stage.ROUTE, "No call of yours has this trace id.")
        # A chat that called nothing can get a thumb too, which counts for no skill.
        rows = [row for row in rows if row.kind == Kind.CALL]
        given = [
            Score(trial.id, row.id, row.skill, trial.step, trial.canary, trial.unit, score)
            for row in rows
            if (trial := msgspec.json.decode(row.details, type=_Details).rollout)
        ]
        await self._scores.add(given, replacing=True)
        return FeedbackReceipt(len(rows), len(given))

    async def _rows(self, trace_id: str) -> list[AuditRow]:
        query = AuditQuery(["*"], [("trace_id", trace_id)], limit=_MOST_CALLS)
        for _ in range(_LOOKS):
            found, _ = await self._audit.find(query)
            rows = [row for row in found if row.kind in (Kind.CALL, Kind.CHAT)]
            if rows and all(row.outcome != STARTED for row in rows):
                break
            await asyncio.sleep(FLUSH_SECONDS)
        return rows


def _may_score(by: Identity, row: AuditRow) -> bool:
    return (row.caller, row.user) == (by.caller, by.user) or row.skill in by.grants.admin
