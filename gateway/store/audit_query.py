"""The filters of a search in the audit log.

Some filters look inside a row's JSON. SQL narrows those rows down by a piece of their text, which
works alike in SQLite and PostgreSQL and needs no index that each call would pay for. A call's
arguments may hold the same text, so `AuditQuery.accepts` then checks each row exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec
from sqlalchemy import ColumnElement, or_, select, tuple_

from skillway.gateway.store.audit_rows import FAILURES, SUCCESS, AuditRow, Kind
from skillway.gateway.store.paging import Position
from skillway.gateway.store.tables import audit, scores

Side = Literal["canary", "stable"]

# The signal that is kept in the table of scores, since it can come long after its call.
SCORE = "score"


class Counted(msgspec.Struct, frozen=True):
    """How a rollout counted a call."""

    rollout: str
    side: Side
    # The signal for which the call was bad, if any.
    signal: str | None = None


class _Attempt(msgspec.Struct):
    version: str | None
    code: str | None
    seconds: float = 0


class _Details(msgspec.Struct):
    attempts: Sequence[_Attempt] = ()
    counted: Counted | None = None


@dataclass(frozen=True, slots=True)
class AuditQuery:
    # Name patterns, with `*` for any text.
    skills: Sequence[str]
    # Columns that must have these values.
    equal: Sequence[tuple[str, str]] = ()
    since: float | None = None
    until: float | None = None
    # The last row of the page before.
    before: Position | None = None
    limit: int = 100
    # These three must hold together for the call itself, or for one of its attempts.
    version: str | None = None
    outcome: str | None = None
    failed: bool = False
    # The calls that this rollout counted, optionally only those of one side or one signal.
    rollout: str | None = None
    side: Side | None = None
    signal: str | None = None
    # The first attempt succeeded, and took at least so many seconds.
    slower_than: float | None = None

    def conditions(self) -> list[ColumnElement[bool]]:
        """The filter in SQL. It may let through rows that `accepts` then rejects."""
        found = [
            # The console shows only the start of a trace id.
            audit.c.trace_id.between(value, value.ljust(32, "f"))
            if name == "trace_id"
            else audit.c[name] == value
            for name, value in self.equal
        ]
        if self.since is not None:
            found.append(audit.c.at >= self.since)
        if self.until is not None:
            found.append(audit.c.at < self.until)
        if self.before:
            found.append(tuple_(audit.c.at, audit.c.id) < tuple(self.before))
        if self.version:
            found.append(or_(audit.c.version == self.version, _has(f'"version":"{self.version}"')))
        if self.outcome:
            code = "null" if self.outcome == SUCCESS else f'"{self.outcome}"'
            found.append(or_(audit.c.outcome == self.outcome, _has(f'"code":{code}')))
        if self.failed:
            failed_chat = (audit.c.kind == Kind.CHAT) & (audit.c.outcome != SUCCESS)
            found.append(or_(audit.c.outcome.in_(FAILURES), failed_chat, _has('"code":"')))
        if self.signal == SCORE:
            found.append(audit.c.id.in_(select(scores.c.call).where(*self._scored_low())))
        elif self.rollout:
            wanted = {"rollout": self.rollout, "side": self.side, "signal": self.signal}
            found += (_has(f'"{name}":"{value}"') for name, value in wanted.items() if value)
        return found

    def accepts(self, row: AuditRow) -> bool:
        """The exact check of a row that has passed `conditions`."""
        if not (self.version or self.outcome or self.failed or self.rollout or self.slower_than):
            return True
        details = msgspec.json.decode(row.details, type=_Details)
        ends = [(attempt.version, attempt.code or SUCCESS) for attempt in details.attempts]
        return (
            any(self._accepts_end(row.kind, *end) for end in ((row.version, row.outcome), *ends))
            and self._accepts_count(details.counted)
            and self._accepts_time(details.attempts)
        )

    def _accepts_end(self, kind: str, version: str | None, outcome: str) -> bool:
        # A chat has error codes of its own, such as `model_timeout`.
        is_failure = outcome != SUCCESS if kind == Kind.CHAT else outcome in FAILURES
        return (
            self.version in (None, version)
            and self.outcome in (None, outcome)
            and (is_failure or not self.failed)
        )

    def _accepts_count(self, counted: Counted | None) -> bool:
        if self.rollout is None or self.signal == SCORE:
            return True
        return (
            counted is not None
            and counted.rollout == self.rollout
            and self.side in (None, counted.side)
            and self.signal in (None, counted.signal)
        )

    def _accepts_time(self, attempts: Sequence[_Attempt]) -> bool:
        return not self.slower_than or any(
            first.code is None and first.seconds >= self.slower_than for first in attempts[:1]
        )

    def _scored_low(self) -> list[ColumnElement[bool]]:
        side = [scores.c.canary == (self.side == "canary")] if self.side else []
        return [scores.c.rollout == self.rollout, scores.c.score < 1, *side]


def _has(text: str) -> ColumnElement[bool]:
    return audit.c.details.contains(text, autoescape=True)
