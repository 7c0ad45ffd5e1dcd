"""The audit log: written at once before a write is sent, and otherwise in batches."""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from itertools import starmap

from sqlalchemy import ColumnElement, Connection, func, select, true

from skillway.contracts.limits import MIB
from skillway.gateway.store import bulk
from skillway.gateway.store.audit_query import AuditQuery
from skillway.gateway.store.audit_rows import AuditRow, Kind
from skillway.gateway.store.database import Database, StoreDown
from skillway.gateway.store.group_commit import GroupCommit, Step
from skillway.gateway.store.paging import Position
from skillway.gateway.store.tables import audit

log = logging.getLogger(__name__)

FLUSH_SECONDS = 0.25
# Past this much, rows are written at once, and new writes wait for that.
_BACKLOG_BYTES = 8 * MIB
_MOST_WAITING_BYTES = 32 * MIB
_BYTES_PER_WRITE = _PAGE_BYTES = 2 * MIB
_ROW_BYTES = 400
_ROWS_PER_WRITE = 2000
# For one page. Checking a row takes the interpreter away from calls.
_MOST_EXAMINED = 10_000


_NAMES = ", ".join(f'"{name}"' for name in AuditRow._fields)
_INSERT = f"INSERT INTO audit ({_NAMES}) VALUES {{rows}} ON CONFLICT (id) DO "
# An intent that is committed late must not replace the outcome that has followed it.
_ADD = _INSERT + "NOTHING"
_REPLACE = _INSERT + (
    "UPDATE SET outcome = excluded.outcome, version = excluded.version, details = excluded.details"
)


class AuditLog:
    def __init__(self, database: Database, commits: GroupCommit, kept_days: float) -> None:
        self._commits = commits
        self._database = database
        self._kept_seconds = kept_days * 24 * 3600
        self._waiting: list[AuditRow] = []
        self._waiting_bytes = 0
        self._flushing = asyncio.Lock()
        self._failed = False
        self.dropped = 0

    async def write_now(self, row: AuditRow) -> None:
        await self._commits.write(_INTENT, row, _size(row))

    @property
    def is_behind(self) -> bool:
        return self._waiting_bytes > _BACKLOG_BYTES

    def write_soon(self, row: AuditRow, *, ends_intent: bool = False) -> None:
        """Replaces a row with the same id.

        The outcome of a write is never dropped. Those are bounded, since no write starts while the
        log is behind or the store is down.
        """
        if self._waiting_bytes > _MOST_WAITING_BYTES and not ends_intent and self._failed:
            if self.dropped % 10_000 == 0:
                log.error("The store is not taking audit rows; some are dropped.")
            self.dropped += 1
            return
        self._waiting.append(row)
        self._waiting_bytes += _size(row)

    async def catch_up(self) -> None:
        """Await it before a write starts."""
        if self.is_behind:
            await self.flush(down_to=_BACKLOG_BYTES // 2)

    async def flush(self, down_to: int = 0) -> None:
        async with self._flushing:
            left = len(self._waiting)
            while left and self._waiting_bytes > down_to:
                batch = _up_to(_BYTES_PER_WRITE, self._waiting[: min(left, _ROWS_PER_WRITE)])
                try:
                    await self._write_over(batch)
                except StoreDown:
                    self._failed = True
                    return
                self._failed = False
                del self._waiting[: len(batch)]
                self._waiting_bytes -= sum(map(_size, batch))
                left -= len(batch)

    async def find(self, query: AuditQuery) -> tuple[list[AuditRow], Position | None]:
        """A page, the newest first, and where the next one starts if more may follow.

        Large rows end a page early, and so do many rows that the query does not accept.
        """
        await self.flush()
        statement = select(audit).where(
            *query.conditions(), of_skills(self._database, query.skills)
        )
        statement = statement.order_by(audit.c.at.desc(), audit.c.id.desc())

        def page(sql: Connection) -> tuple[list[AuditRow], Position | None]:
            found, size, options = [], 0, {"yield_per": 16}
            with sql.execute(statement.limit(_MOST_EXAMINED), execution_options=options) as rows:
                for examined, row in enumerate(starmap(AuditRow, rows), 1):
                    if query.accepts(row):
                        found.append(row)
                        size += _size(row)
                    full = len(found) == query.limit or size >= _PAGE_BYTES
                    if full or examined == _MOST_EXAMINED:
                        return found, Position(row.at, row.id)
            return found, None

        return await self._database.scan(page)

    async def count_hidden(self, trace_id: str, skills: Sequence[str]) -> int:
        """How many of a trace's rows are of other skills than these."""
        statement = select(func.count()).where(
            audit.c.trace_id == trace_id, ~of_skills(self._database, skills)
        )
        return await self._database.scan(lambda sql: sql.scalar(statement) or 0)

    @property
    def kept_since(self) -> float:
        """The time before which rows have been pruned."""
        return self._database.now() - self._kept_seconds

    async def callers_of(self, skill: str, version: str | None, since: float) -> list[str]:
        await self.flush()
        statement = select(audit.c.caller).distinct().order_by(audit.c.caller)
        statement = statement.where(
            audit.c.at >= since,
            audit.c.kind == Kind.CALL,
            audit.c.skill == skill,
            audit.c.version == version if version else audit.c.version.is_not(None),
        )
        return await self._database.scan(lambda sql: list(sql.scalars(statement)))

    async def prune(self) -> None:
        await self._database.prune(audit, audit.c.at < self.kept_since)

    async def _write_over(self, rows: list[AuditRow]) -> None:
        # PostgreSQL refuses a statement that would change a row twice.
        latest = {row.id: row for row in rows}.values()
        await self._database.write(lambda sql: bulk.change(sql, _REPLACE, latest))


def of_skills(database: Database, patterns: Sequence[str]) -> ColumnElement[bool]:
    return true() if "*" in patterns else database.matches(audit.c.skill, patterns)


def _size(row: AuditRow) -> int:
    return len(row.details) + _ROW_BYTES


def _up_to(most_bytes: int, rows: Iterable[AuditRow]) -> list[AuditRow]:
    """The rows until one has reached the limit."""
    taken = []
    for row in rows:
        taken.append(row)
        if (most_bytes := most_bytes - _size(row)) <= 0:
            break
    return taken


def insert_intents(sql: Connection, rows: list[AuditRow]) -> list[None]:
    bulk.change(sql, _ADD, rows)
    return [None] * len(rows)


_INTENT = Step(insert_intents)
