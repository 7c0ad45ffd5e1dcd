"""The store's parts, opened together and kept tidy."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

from skillway.clock import SYSTEM_CLOCK
from skillway.gateway.store.approvals import HeldCalls
from skillway.gateway.store.audit import FLUSH_SECONDS, AuditLog
from skillway.gateway.store.chat_notes import ChatNotes
from skillway.gateway.store.database import PROBE_SECONDS, Database, StoreDown
from skillway.gateway.store.engine import open_engine
from skillway.gateway.store.group_commit import GroupCommit
from skillway.gateway.store.heartbeats import Heartbeats
from skillway.gateway.store.idempotency import IdempotencyRecords
from skillway.gateway.store.jobs import JobRecords
from skillway.gateway.store.latest_calls import LatestCalls
from skillway.gateway.store.outbox import Outbox
from skillway.gateway.store.rollout_records import RolloutRecords
from skillway.gateway.store.saved_snapshot import SavedSnapshot
from skillway.gateway.store.scores import Scores
from skillway.gateway.store.sent_back import SentBack
from skillway.gateway.store.sessions import TOUCH_SECONDS, Sessions
from skillway.gateway.store.usage import Usage
from skillway.tasks import Tasks

_PRUNE_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Store:
    database: Database
    snapshot: SavedSnapshot
    sessions: Sessions
    idempotency: IdempotencyRecords
    held_calls: HeldCalls
    jobs: JobRecords
    chat_notes: ChatNotes
    heartbeats: Heartbeats
    outbox: Outbox
    sent_back: SentBack
    scores: Scores
    rollouts: RolloutRecords
    audit: AuditLog
    usage: Usage
    latest_calls: LatestCalls

    async def prune(self) -> None:
        parts = self.sessions, self.idempotency, self.held_calls, self.chat_notes, self.heartbeats
        for part in (*parts, self.jobs, self.outbox, self.sent_back, self.scores, self.audit):
            await part.prune()


def when_possible(work: Callable[[], Awaitable[object]]) -> Callable[[], Awaitable[None]]:
    """For upkeep that can wait until the store is back."""

    async def attempt() -> None:
        with contextlib.suppress(StoreDown):
            await work()

    return attempt


def store_on(database: Database, audit_days: float, tasks: Tasks) -> Store:
    """Its upkeep runs in `tasks`."""
    commits = GroupCommit(database, tasks)
    store = Store(
        database,
        SavedSnapshot(database),
        Sessions(database, tasks),
        IdempotencyRecords(database, commits),
        HeldCalls(database),
        JobRecords(database),
        ChatNotes(database),
        Heartbeats(database),
        Outbox(database),
        SentBack(database, tasks),
        Scores(database),
        RolloutRecords(database),
        AuditLog(database, commits, audit_days),
        Usage(database),
        LatestCalls(database),
    )
    tasks.every(PROBE_SECONDS, database.probe)
    tasks.every(FLUSH_SECONDS, store.audit.flush)
    tasks.every(TOUCH_SECONDS, when_possible(store.sessions.save_touches))
    tasks.every(1, when_possible(store.held_calls.erase))
    tasks.every(_PRUNE_SECONDS, when_possible(store.prune))
    return store


@contextlib.asynccontextmanager
async def open_store(location: str, audit_days: float) -> AsyncIterator[Store]:
    database = Database(await asyncio.to_thread(open_engine, location), SYSTEM_CLOCK)
    tasks = Tasks()
    store = store_on(database, audit_days, tasks)
    try:
        async with tasks:
            yield store
    finally:
        await store.audit.flush()
        database.close()
