"""Counts of calls, errors and model tokens, added up from the audit log by the database.

A long period is read in slices. So no statement comes near the time limit of a search or keeps
SQLite's log from being emptied, and other searches get their turn between two slices.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, func, select

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.gateway.store.audit import of_skills
from skillway.gateway.store.audit_rows import FAILURES, Kind
from skillway.gateway.store.database import Database
from skillway.gateway.store.tables import audit

_ROWS_PER_SLICE = 50_000
MOST_GROUPS = 100_000


class Grouping(StrEnum):
    CALLER = "caller"
    USER = "user"
    SKILL = "skill"
    VERSION = "version"

    @property
    def columns(self) -> tuple[str, ...]:
        """A version number means nothing without its skill."""
        return ("skill", "version") if self is Grouping.VERSION else (self.value,)


@dataclass(slots=True)
class Totals:
    """Of one group. Only chats have tokens, and a chat belongs to no skill."""

    calls: int = 0
    errors: int = 0
    chats: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    last_at: float = 0

    def add(self, row: Any) -> None:
        self.calls += row.calls
        self.errors += row.errors
        self.chats += row.chats
        self.input_tokens += row.input_tokens or 0
        self.output_tokens += row.output_tokens or 0
        self.last_at = max(self.last_at, row.last_at)


@dataclass(frozen=True, slots=True)
class Usage:
    _database: Database
    # One report at a time, so that reports never occupy every thread that searches.
    _reporting: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def totals(
        self,
        by: Grouping,
        skills: Sequence[str],
        since: float,
        until: float | None = None,
        version: str | None = None,
    ) -> dict[tuple[str | None, ...], Totals]:
        """By the values of the grouping's columns. `skills` are name patterns."""
        groups = [audit.c[name] for name in by.columns]
        statement = select(*groups, *self._sums()).group_by(*groups)
        statement = statement.where(
            audit.c.kind.in_((Kind.CALL, Kind.CHAT)), of_skills(self._database, skills)
        )
        if version:
            statement = statement.where(audit.c.version == version)
        found: dict[tuple[str | None, ...], Totals] = {}

        def add_slice(start: float, sql: Connection) -> float | None:
            """Gives the start of the next slice, or None after the last."""
            before_end = [] if until is None else [audit.c.at < until]
            later = select(audit.c.at).where(audit.c.at > start, *before_end).order_by(audit.c.at)
            end: float | None = sql.scalar(later.offset(_ROWS_PER_SLICE).limit(1))
            within = before_end if end is None else [audit.c.at < end]
            for row in sql.execute(statement.where(audit.c.at >= start, *within)):
                found.setdefault(tuple(row[: len(groups)]), Totals()).add(row)
            return end

        start: float | None = since
        while start is not None:
            async with self._reporting:
                start = await self._database.scan(partial(add_slice, start))
            if len(found) > MOST_GROUPS:
                message = f"There are over {MOST_GROUPS:,} of them to count. Choose a shorter time."
                raise Refusal(Code.TOO_LARGE, Stage.EXECUTE, message)
        return found

    def _sums(self) -> list[ColumnElement[Any]]:
        is_call, is_chat = audit.c.kind == Kind.CALL, audit.c.kind == Kind.CHAT
        tokens = (
            func.sum(case((is_chat, self._database.number_in(audit.c.details, name)))).label(name)
            for name in ("input_tokens", "output_tokens")
        )
        return [
            func.count().filter(is_call).label("calls"),
            func.count().filter(is_call, audit.c.outcome.in_(FAILURES)).label("errors"),
            func.count().filter(is_chat).label("chats"),
            *tokens,
            func.max(audit.c.at).label("last_at"),
        ]
