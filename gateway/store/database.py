"""Runs SQL off the event loop, within a time limit, and knows when the store is down."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import (
    JSON,
    URL,
    Column,
    ColumnElement,
    Connection,
    Engine,
    Table,
    cast,
    false,
    literal,
    or_,
    select,
    tuple_,
    type_coerce,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import SQLAlchemyError

from skillway.clock import Clock
from skillway.contracts.errors import TRY_AGAIN, Code, Refusal, Stage
from skillway.gateway.store.engine import CONNECTIONS
from skillway.tasks import Outage

T = TypeVar("T")

PROBE_SECONDS = 0.5
TIMEOUT_SECONDS = 5
_SCAN_SECONDS = 30
_ROWS_PER_DELETE = 5000


class StoreDown(Refusal):
    def __init__(self, *, tried: bool) -> None:
        # If so, a write may have been committed all the same.
        self.tried = tried
        message = "The gateway cannot reach its store."
        super().__init__(Code.UNAVAILABLE, Stage.EXECUTE, message, advice=TRY_AGAIN, retryable=True)


def cause_of(error: Exception) -> str:
    """The first line of the driver's own error, without the statement."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0] or "no answer"


def ping(sql: Connection) -> None:
    sql.scalar(select(literal(1)))


# Building a statement takes longer than running it.
@cache
def _insert(table: Table, in_sqlite: bool) -> Any:
    return (sqlite if in_sqlite else postgresql).insert(table)


@cache
def _upsert(table: Table, in_sqlite: bool) -> Any:
    insert = _insert(table, in_sqlite)
    return insert.on_conflict_do_update(
        index_elements=table.primary_key.columns, set_=dict(insert.excluded)
    )


class Database:
    def __init__(self, engine: Engine, clock: Clock) -> None:
        self._engine = engine
        self._clock = clock
        self._sqlite = engine.dialect.name == "sqlite"
        self._readers = ThreadPoolExecutor(2 if self._sqlite else CONNECTIONS, "store-read")
        # SQLite has one writer at a time, and those that wait for it sleep too long.
        self._writers = ThreadPoolExecutor(1 if self._sqlite else CONNECTIONS, "store-write")
        # The connection of SQLite's writer, while it is idle.
        self._kept: list[Connection] = []
        # Apart, so that a long search of the audit neither delays calls nor looks like an outage.
        self._scanners = ThreadPoolExecutor(2, "store-scan")
        self._prober = ThreadPoolExecutor(1, "store-probe")
        # Statements that go straight to the driver raise the driver's own errors.
        self.errors = SQLAlchemyError, engine.dialect.loaded_dbapi.Error, TimeoutError
        self._down = False
        self._failed_at = -math.inf
        self.outage = Outage(
            "Reads are still served; calls that need the store are refused.",
            "The store works again.",
        )

    @property
    def url(self) -> URL:
        return self._engine.url

    def now(self) -> float:
        return self._clock.time()

    @property
    def since_outage(self) -> float:
        """Seconds since the store last failed."""
        return self._clock.monotonic() - self._failed_at

    def insert(self, table: Table) -> Any:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return _insert(table, self._sqlite)

    def upsert(self, table: Table) -> Any:
        """An INSERT that replaces the row with the same primary key."""
        return _upsert(table, self._sqlite)

    def matches(self, column: Column[str], patterns: Sequence[str]) -> ColumnElement[bool]:
        """`*` stands for any text. Letter case counts, which SQLite's LIKE would ignore."""
        if self._sqlite:
            return or_(false(), *map(column.bool_op("GLOB"), patterns))
        return or_(
            false(), *(column.like(p.replace("_", r"\_").replace("*", "%")) for p in patterns)
        )

    def number_in(self, document: Column[str], name: str) -> ColumnElement[int]:
        """A whole number at the top level of a column that holds JSON text."""
        parsed = type_coerce(document, JSON) if self._sqlite else cast(document, JSON)
        number: ColumnElement[int] = parsed[name].as_integer()
        return number

    async def read(self, work: Callable[[Connection], T], timeout: float = TIMEOUT_SECONDS) -> T:
        self.require_up()
        return await self._run(self._readers, work, timeout, "read")

    async def scan(self, work: Callable[[Connection], T]) -> T:
        """A read that may take long, and that no call waits for."""
        self.require_up()
        try:
            async with asyncio.timeout(_SCAN_SECONDS):
                return await self._run(self._scanners, work, None, "read")
        except TimeoutError:
            message = f"The search took over {_SCAN_SECONDS} s. Name a skill, or a shorter time."
            raise Refusal(Code.TIMEOUT, Stage.EXECUTE, message) from None

    async def write(self, work: Callable[[Connection], T], timeout: float = TIMEOUT_SECONDS) -> T:
        """One transaction. After `StoreDown` it may still have been committed."""
        self.require_up()
        return await self._run(self._writers, work, timeout, "write")

    async def erase_deleted(self) -> bool:
        """Takes deleted rows out of SQLite's log too. False if a reader is still using that."""
        if not self._sqlite:
            return True

        def checkpoint(sql: Connection) -> bool:
            # Waiting for a reader would hold up every write.
            sql.exec_driver_sql("PRAGMA busy_timeout=0")
            try:
                return not sql.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                sql.exec_driver_sql(f"PRAGMA busy_timeout={TIMEOUT_SECONDS * 1000}")

        return await self.write(checkpoint)

    async def prune(self, table: Table, old: ColumnElement[bool]) -> None:
        """Delete in small transactions, so that calls are not kept waiting."""
        key = table.primary_key.columns
        some = select(*key).where(old).limit(_ROWS_PER_DELETE)
        delete = table.delete().where(tuple_(*key).in_(some), old)
        while await self.write(lambda sql: sql.execute(delete).rowcount) == _ROWS_PER_DELETE:
            pass

    async def probe(self) -> None:
        """Call every `PROBE_SECONDS`. While it fails, all else is refused without waiting."""
        try:
            await self._run(self._prober, ping, 3, "read")
        except StoreDown:
            self._down = True
        else:
            if self._down:
                self.outage.clear("write")
            self._down = False

    def close(self) -> None:
        for threads in (self._readers, self._writers, self._scanners, self._prober):
            threads.shutdown(wait=False, cancel_futures=True)
        if connection := self._take_kept():
            connection.close()
        self._engine.dispose()

    def require_up(self) -> None:
        if self._down:
            raise StoreDown(tried=False)

    def failed(self, error: Exception, part: str) -> StoreDown:
        """Notes that a "read" or a "write" failed, and gives the refusal for its caller."""
        self.outage.report(f"The store failed ({cause_of(error)}).", part)
        self._failed_at = self._clock.monotonic()
        return StoreDown(tried=True)

    async def _run(
        self,
        threads: ThreadPoolExecutor,
        work: Callable[[Connection], T],
        timeout: float | None,
        part: str,
    ) -> T:
        try:
            async with asyncio.timeout(timeout):
                value = await self._execute(threads, work)
        except self.errors as error:
            raise self.failed(error, part) from None
        self.outage.clear(part)
        return value

    def _execute(
        self, threads: ThreadPoolExecutor, work: Callable[[Connection], T]
    ) -> Awaitable[T]:
        keeps = self._sqlite and threads is self._writers
        transaction = self._kept_transaction if keeps else self._transaction
        return asyncio.get_running_loop().run_in_executor(threads, transaction, work)

    def _transaction(self, work: Callable[[Connection], T]) -> T:
        with self._engine.begin() as connection:
            return work(connection)

    def _kept_transaction(self, work: Callable[[Connection], T]) -> T:
        """Always on one connection: SQLite drops a connection's cache when another has written."""
        connection = self._take_kept() or self._engine.connect()
        try:
            with connection.begin():
                value = work(connection)
        except BaseException:
            # The pool rolls back whatever a failed commit has left open.
            connection.close()
            raise
        self._kept.append(connection)
        return value

    def _take_kept(self) -> Connection | None:
        # In one step, because `close` runs in another thread than the writer.
        try:
            return self._kept.pop()
        except IndexError:
            return None
