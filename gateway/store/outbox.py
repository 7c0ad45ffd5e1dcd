"""Notifications that wait to be sent.

Gateways note their targets here. `put` queues an event for each target that is noted at that
moment, whichever gateway noted it. So a target gets no event from before it was added, and misses
none that passed through a gateway whose config lacks it. An event leaves a target's queue when the
target has taken it, or after `KEPT_SECONDS`.

A gateway sends only the head of a queue, and only under the target's lease. The lease is a row that
one UPDATE takes, so it needs no session and works behind PgBouncer. It lapses if its gateway dies.
"""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from sqlalchemy import Connection, func, select

from skillway.contracts import documents
from skillway.gateway.store.database import Database
from skillway.gateway.store.tables import deliveries, notifications, notify_targets

KEPT_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True, slots=True)
class Notification:
    """An event. Its id must be the same at every gateway that sees it."""

    id: str
    type: str
    at: float
    skills: Sequence[str]
    data: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Subscription:
    """Which events a target wants. In the patterns, `*` stands for any text."""

    events: Sequence[str]
    # None for all skills, and for events that are about no skill.
    skills: Sequence[str] | None

    def view(self, notification: Notification) -> Notification | None:
        """The event with only the skills that this target is shown, or None if it is not wanted."""
        if not _matches(notification.type, self.events):
            return None
        if self.skills is None:
            return notification
        shown = [skill for skill in notification.skills if _matches(skill, self.skills)]
        return replace(notification, skills=shown) if shown else None


@dataclass(frozen=True, slots=True)
class Lease:
    """The sole right, for a while, to send the head of a target's queue."""

    target: str
    token: str
    notification: Notification
    # The tries that have failed since the target last took an event.
    failures: int


@dataclass(frozen=True, slots=True)
class Backlog:
    """The events that wait for one target."""

    count: int
    oldest_at: float
    # When the target's lease, or its wait after a failure, ends.
    due_at: float


class Outbox:
    """A queue of events for each target, by an opaque key. Its methods raise `StoreDown`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def put(self, notification: Notification) -> None:
        """Does nothing if this id has been put before."""
        # Ids are forgotten at this age, so an older event could be a repeat.
        if notification.at < self._database.now() - KEPT_SECONDS:
            return
        await self._database.write(lambda sql: enqueue(sql, self._database, notification))

    async def subscribe(self, subscriptions: Mapping[str, Subscription]) -> None:
        """Notes targets by their keys. A target not noted for `KEPT_SECONDS` is forgotten."""
        insert = self._database.insert(notify_targets)
        upsert = insert.on_conflict_do_update(
            index_elements=[notify_targets.c.key],
            set_={name: insert.excluded[name] for name in ("subscription", "seen_at")},
        )
        now = self._database.now()
        # Sorted, so that two gateways lock the rows in the same order.
        rows = [
            {"key": key, "subscription": documents.encode("subscription", wanted), "seen_at": now}
            for key, wanted in sorted(subscriptions.items())
        ]
        if rows:
            await self._database.write(lambda sql: sql.execute(upsert, rows).close())

    async def backlogs(self, targets: Sequence[str]) -> dict[str, Backlog]:
        """The backlog of each of these targets that has any."""
        key, due_at = notify_targets.c.key, notify_targets.c.due_at
        query = (
            select(key, func.count(), func.min(deliveries.c.at), due_at)
            .join_from(notify_targets, deliveries, deliveries.c.target == key)
            .where(key.in_(targets))
            .group_by(key, due_at)
        )
        rows = await self._database.read(lambda sql: sql.execute(query).all())
        return {target: Backlog(*figures) for target, *figures in rows}

    async def lease(self, target: str, seconds: float) -> Lease | None:
        """None if nothing waits, another gateway is sending, or the next try is not yet due."""
        now, token = self._database.now(), secrets.token_hex(8)
        own = notify_targets.c.key == target
        head = select(deliveries.c.document).where(deliveries.c.target == target)
        take = (
            notify_targets.update()
            .where(own, notify_targets.c.due_at <= now, head.exists())
            .values(lease=token, due_at=now + seconds)
            .returning(notify_targets.c.failures)
        )

        def lease(sql: Connection) -> Lease | None:
            if (failures := sql.scalar(take)) is None:
                return None
            if document := sql.scalar(head.order_by(deliveries.c.sequence).limit(1)):
                notification = documents.decode("notification", document, Notification)
                return Lease(target, token, notification, failures)
            # Another gateway emptied the queue while the UPDATE waited for the row.
            sql.execute(notify_targets.update().where(own).values(lease=None, due_at=0))
            return None

        return await self._database.write(lease)

    async def delivered(self, lease: Lease) -> None:
        remove = deliveries.delete().where(
            deliveries.c.target == lease.target, deliveries.c.notification == lease.notification.id
        )

        def finish(sql: Connection) -> None:
            sql.execute(remove)
            _release(sql, lease, failures=0, due_at=0)

        await self._database.write(finish)

    async def failed(self, lease: Lease, retry_in: float) -> None:
        due_at = self._database.now() + retry_in
        await self._database.write(lambda sql: _release(sql, lease, lease.failures + 1, due_at))

    async def prune(self) -> None:
        oldest = self._database.now() - KEPT_SECONDS
        await self._database.prune(deliveries, deliveries.c.at < oldest)
        await self._database.prune(notifications, notifications.c.at < oldest)
        await self._database.prune(notify_targets, notify_targets.c.seen_at < oldest)


def _release(sql: Connection, lease: Lease, failures: int, due_at: float) -> None:
    held = notify_targets.c.key == lease.target, notify_targets.c.lease == lease.token
    sql.execute(
        notify_targets.update().where(*held).values(lease=None, failures=failures, due_at=due_at)
    )


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def enqueue(sql: Connection, database: Database, notification: Notification) -> None:
    """`Outbox.put`, as a part of another transaction."""
    remember = database.insert(notifications).values(id=notification.id, at=notification.at)
    if not sql.execute(remember.on_conflict_do_nothing().returning(notifications.c.id)).all():
        return
    targets = select(notify_targets.c.key, notify_targets.c.subscription)
    for target, document in sql.execute(targets).all():
        if shown := documents.decode("subscription", document, Subscription).view(notification):
            row = {"target": target, "notification": shown.id, "at": shown.at}
            sql.execute(
                deliveries.insert(), row | {"document": documents.encode("notification", shown)}
            )
