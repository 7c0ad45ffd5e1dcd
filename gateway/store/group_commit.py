"""Writes that queue while a commit is under way share the next transaction.

Nothing waits for a batch to fill: a write that finds no commit under way starts one. A waiter gets
its answer only after the commit. A write that is cancelled before its transaction is left out.

If a statement fails, the whole transaction is rolled back, and each of its writes runs again in a
transaction of its own, so that only the one at fault fails. A lock that someone else holds in
PostgreSQL counts as such a failure after `_LOCK_MILLISECONDS`. The write that needs the lock then
keeps trying by itself until its time is up. Such retries share `_RETRY_THREADS` threads and wait
only briefly for the lock, so that many of them do not hold up other writes. If the commit itself
fails, nobody knows whether it took effect, so nothing runs again and every waiter gets `StoreDown`.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, Generic, TypeVar

from msgspec import Struct
from sqlalchemy import Connection

from skillway.contracts.limits import MIB
from skillway.gateway.store.bulk import groups
from skillway.gateway.store.database import TIMEOUT_SECONDS, Database, StoreDown
from skillway.tasks import Tasks

Item = TypeVar("Item")
Answer = TypeVar("Answer")

MOST_WRITES = 256
MOST_BYTES = MIB
# After this long, the queue stops waiting for a commit, whose connection may be dead.
_STALL_SECONDS = 0.25
_LOCK_MILLISECONDS = 100
_LOCK_PAUSE_SECONDS = 0.2
_RETRY_THREADS = 2
# Short, because the other writes of a batch that met a lock queue for the same threads.
_RETRY_LOCK_MILLISECONDS = 10
# PostgreSQL's lock_not_available and deadlock_detected.
_LOCKED = ("55P03", "40P01")
_BEGIN = f"BEGIN; SET LOCAL lock_timeout = {_LOCK_MILLISECONDS}".encode()
_BEGIN_RETRY = f"BEGIN; SET LOCAL lock_timeout = {_RETRY_LOCK_MILLISECONDS}".encode()


@dataclass(frozen=True, slots=True, eq=False)
class Step(Generic[Item, Answer]):
    """One kind of write. `write` takes all of a batch's items, and gives an answer for each.

    Steps run by rising `rank`. Their answers are read once all have run, so a generator sees what
    the later steps wrote.
    """

    write: Callable[[Connection, list[Item]], Iterable[Answer]]
    rank: int = 0


class _Write(Struct):
    step: Step[Any, Any]
    item: Any
    size: int
    deadline: float
    waiter: asyncio.Future[Any]


class _RolledBack(Exception):
    """A statement failed, so nothing was committed."""

    def __init__(self, cause: Exception) -> None:
        self.cause = cause


class GroupCommit:
    """Batches the writes that every call makes. All other writes use `Database.write`."""

    def __init__(self, database: Database, tasks: Tasks) -> None:
        self._database = database
        self._tasks = tasks
        self._queue: deque[_Write] = deque()
        # The commit that the queue waits for, and the timer that ends that wait.
        self._leader: asyncio.Task[None] | None = None
        self._stall: asyncio.TimerHandle | None = None
        self._retry_threads = asyncio.Semaphore(_RETRY_THREADS)

    def write(self, step: Step[Item, Answer], item: Item, size: int = 0) -> asyncio.Future[Answer]:
        """The answer, once committed. A write that fails with `StoreDown` may still commit."""
        self._database.require_up()
        loop = asyncio.get_running_loop()
        waiter: asyncio.Future[Answer] = loop.create_future()
        self._queue.append(_Write(step, item, size, loop.time() + TIMEOUT_SECONDS, waiter))
        if self._leader is None:
            self._lead()
        elif self._stall is None:
            self._stall = loop.call_later(_STALL_SECONDS, self._overtake)
        return waiter

    def _lead(self) -> None:
        batch: list[_Write] = []

        async def commit_next() -> None:
            # The batch is taken only now, to include all that was queued in this turn of the loop.
            batch.extend(self._take())
            if not self._queue:
                self._stop_timer()
            await self._commit(batch, _BEGIN)

        self._leader = self._tasks.spawn(commit_next())
        self._leader.add_done_callback(partial(self._led, batch))

    def _led(self, batch: list[_Write], task: asyncio.Task[None]) -> None:
        _fail_if_cancelled(batch, task)
        if task is not self._leader:
            return
        self._leader = None
        if task.cancelled():
            self._stop_timer()
            _refuse(self._queue, tried=False)
            self._queue.clear()
        elif self._queue:
            self._lead()

    def _overtake(self) -> None:
        """Starts all queued writes without waiting for the commit that has stalled."""
        self._leader = self._stall = None
        while self._queue:
            self._start(self._take())

    def _stop_timer(self) -> None:
        if self._stall:
            self._stall.cancel()
            self._stall = None

    def _take(self) -> list[_Write]:
        batch = next(groups(self._queue, attrgetter("size"), MOST_WRITES, MOST_BYTES), [])
        for _ in batch:
            self._queue.popleft()
        return batch

    def _start(self, batch: list[_Write]) -> None:
        task = self._tasks.spawn(self._commit(batch, _BEGIN))
        task.add_done_callback(partial(_fail_if_cancelled, batch))

    def _start_retry(self, write: _Write, pause: float) -> None:
        task = self._tasks.spawn(self._retry(write, pause))
        task.add_done_callback(partial(_fail_if_cancelled, [write]))

    async def _retry(self, write: _Write, pause: float) -> None:
        """Runs a write by itself, after its transaction met a lock."""
        await asyncio.sleep(pause)
        try:
            async with asyncio.timeout_at(write.deadline):
                await self._retry_threads.acquire()
        except TimeoutError:
            _refuse([write], tried=False)
            return
        try:
            await self._commit([write], _BEGIN_RETRY)
        finally:
            self._retry_threads.release()

    async def _commit(self, batch: list[_Write], begin: bytes) -> None:
        if not (batch := _awaited(batch)):
            return
        if (seconds := _seconds_left(batch)) <= 0:
            _refuse(batch, tried=False)
            return
        try:
            answers = await self._database.write(partial(_write_all, batch, begin), seconds)
        except _RolledBack as rolled_back:
            self._recover(batch, rolled_back.cause)
        except StoreDown as down:
            _refuse(batch, tried=down.tried)
        except Exception as error:
            _fail(batch, error)
        else:
            for write, answer in answers:
                if not write.waiter.done():
                    write.waiter.set_result(answer)

    def _recover(self, batch: list[_Write], cause: Exception) -> None:
        locked = getattr(cause, "sqlstate", None) in _LOCKED
        if len(batch) > 1:
            for write in batch:
                if locked:
                    self._start_retry(write, pause=0)
                else:
                    self._start([write])
        elif locked and _seconds_left(batch) > 2 * _LOCK_PAUSE_SECONDS:
            self._start_retry(batch[0], _LOCK_PAUSE_SECONDS)
        elif isinstance(cause, self._database.errors):
            _fail(batch, self._database.failed(cause, "write"))
        else:
            _fail(batch, cause)


def _write_all(batch: list[_Write], begin: bytes, sql: Connection) -> list[tuple[_Write, Any]]:
    """Runs in the database's thread, where it may have waited behind other work."""
    by_step: dict[Step[Any, Any], list[_Write]] = {}
    for write in _awaited(batch):
        by_step.setdefault(write.step, []).append(write)
    if sql.dialect.name != "sqlite":
        # One round trip for both. psycopg sends no BEGIN of its own in an open transaction.
        driver: Any = sql.connection.driver_connection
        driver.pgconn.exec_(begin)
    try:
        answers = [
            zip(writes, step.write(sql, [write.item for write in writes]), strict=True)
            for step, writes in sorted(by_step.items(), key=lambda pair: pair[0].rank)
        ]
        return [pair for pairs in answers for pair in pairs]
    except Exception as error:
        raise _RolledBack(error) from None


def _awaited(writes: Iterable[_Write]) -> list[_Write]:
    return [write for write in writes if not write.waiter.done()]


def _seconds_left(batch: list[_Write]) -> float:
    """The time left to the newest write, so that an older write cannot cut it short."""
    return batch[-1].deadline - asyncio.get_running_loop().time()


def _fail(writes: Iterable[_Write], error: Exception) -> None:
    for write in _awaited(writes):
        write.waiter.set_exception(error)


def _refuse(writes: Iterable[_Write], *, tried: bool) -> None:
    # Each write gets its own exception, because callers add to a refusal's message.
    for write in _awaited(writes):
        write.waiter.set_exception(StoreDown(tried=tried))


def _fail_if_cancelled(batch: list[_Write], task: asyncio.Task[None]) -> None:
    if task.cancelled():
        _refuse(batch, tried=True)
