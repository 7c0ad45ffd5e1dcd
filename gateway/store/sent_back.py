"""The sessions that a rollout has taken off its canary. Each gateway keeps a copy in memory."""

import contextlib
from collections.abc import Callable, Collection

from cachetools import LRUCache
from sqlalchemy import Executable, bindparam, select

from skillway.gateway.store.briefly import briefly
from skillway.gateway.store.database import Database, StoreDown
from skillway.gateway.store.tables import sent_back
from skillway.tasks import Tasks

_REMEMBERED = 100_000
_KEPT_SECONDS = 120 * 24 * 3600
# Gateways' clocks differ, and a row may be committed a while after its time.
_OVERLAP_SECONDS = 15

_ONE = select(sent_back).where(
    sent_back.c.rollout == bindparam("id"), sent_back.c.session == bindparam("key")
)
_RECENT = (
    select(sent_back)
    .where(sent_back.c.rollout.in_(bindparam("ids")), sent_back.c.at > bindparam("since"))
    .limit(_REMEMBERED)
)

# A rollout's id and a session's key.
Key = tuple[str, str]


class SentBack:
    def __init__(self, database: Database, tasks: Tasks) -> None:
        self._database = database
        self._tasks = tasks
        # The fingerprints of the calls that failed on the canary.
        self._known: LRUCache[Key, frozenset[str]] = LRUCache(_REMEMBERED)
        self._unsaved: set[Key] = set()
        self._read_until: dict[str, float] = {}
        self._listeners: list[Callable[[str], None]] = []
        # The bad calls in a row that sessions have had at this gateway.
        self.streaks: LRUCache[Key, tuple[tuple[str, bool], ...]] = LRUCache(_REMEMBERED)

    def subscribe(self, listener: Callable[[str], None]) -> None:
        """It gets the key of each session that has been sent back."""
        self._listeners.append(listener)

    def failed_calls(self, key: Key) -> frozenset[str]:
        return self._known.get(key, frozenset())

    def forget_call(self, key: Key, fingerprint: str) -> None:
        """Only at this gateway. The session stays sent back."""
        self._known[key] = self.failed_calls(key) - {fingerprint}

    async def has(self, key: Key) -> bool:
        """One that is failing here may just have been sent back by another gateway."""
        if key not in self._known and key in self.streaks:
            with contextlib.suppress(StoreDown):
                await self.look_up(key)
        return key in self._known

    async def look_up(self, key: Key) -> None:
        await briefly(self._tasks, self._take(_ONE, {"id": key[0], "key": key[1]}))

    def add(self, key: Key, failed_calls: Collection[str]) -> None:
        self._note(key, frozenset(failed_calls))
        self._unsaved.add(key)
        self._tasks.start(self._save())

    async def follow(self, rollouts: Collection[str]) -> None:
        """Call often with the ids of the rollouts under way. Raises `StoreDown`."""
        await self._save()
        self._read_until = {each: self._read_until.get(each, 0) for each in rollouts}
        if rollouts:
            now, since = self._database.now(), min(self._read_until.values()) - _OVERLAP_SECONDS
            await self._take(_RECENT, {"ids": sorted(rollouts), "since": since})
            self._read_until = dict.fromkeys(rollouts, now)

    async def prune(self) -> None:
        await self._database.prune(sent_back, sent_back.c.at < self._database.now() - _KEPT_SECONDS)

    async def _take(self, query: Executable, values: dict[str, object]) -> None:
        for row in await self._database.read(lambda sql: sql.execute(query, values).all()):
            self._note((row.rollout, row.session), frozenset(row.failed_calls.split()))

    def _note(self, key: Key, failed_calls: frozenset[str]) -> None:
        if key not in self._known:
            self._known[key] = failed_calls
            for listener in self._listeners:
                listener(key[1])

    async def _save(self) -> None:
        if keys := sorted(self._unsaved):
            now = self._database.now()
            rows = [
                {
                    "rollout": key[0],
                    "session": key[1],
                    "at": now,
                    "failed_calls": " ".join(self.failed_calls(key)),
                }
                for key in keys
            ]
            insert = self._database.insert(sent_back).on_conflict_do_nothing()
            await self._database.write(lambda sql: sql.execute(insert, rows).close())
            self._unsaved.difference_update(keys)
