"""Calls that wait for a person's yes, and for a week what became of them.

A call leaves the table of waiting ones by a delete that names its revision. Only one transaction
can succeed at that, so it runs once whatever number of answers race on whichever gateways.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, false, func, or_, select, tuple_

from skillway.contracts import documents
from skillway.contracts.limits import MIB
from skillway.gateway.store.database import Database
from skillway.gateway.store.held_call import ApprovalState, EndedCall, HeldCall
from skillway.gateway.store.jobs import lineage, wake
from skillway.gateway.store.paging import Position
from skillway.gateway.store.tables import approvals, ended_approvals

_MOST_LISTED = 500
LISTED_BYTES = 4 * MIB
_KEPT_SECONDS = 7 * 24 * 3600
_ROWS_AT_A_TIME = 16


class HeldCalls:
    def __init__(self, database: Database) -> None:
        self._database = database
        # A held call's arguments may hold a password. An earlier process may have left some.
        self._deleted = True

    async def add(self, held: HeldCall, *, answerable: bool = True) -> HeldCall:
        """Returns the call that waits under its `repeat_key`, which may be an earlier one."""
        insert = self._insert(held, answerable=answerable)
        same = approvals.c.repeat_key == held.repeat_key

        def add(sql: Connection) -> HeldCall:
            if held.repeat_key:
                self._expire(sql, same)
            if sql.execute(insert).all():
                return held
            document = sql.scalar(select(approvals.c.document).where(same))
            # The earlier one may have been answered this moment.
            return _decode(document) if document else add(sql)

        return await self._database.write(add)

    async def make_answerable(self, approval_ids: Sequence[str]) -> None:
        update = approvals.update().where(approvals.c.id.in_(approval_ids)).values(answerable=True)
        await self._database.write(lambda sql: sql.execute(update).close())

    async def get(self, approval_id: str) -> HeldCall | None:
        """Only one that can be answered now."""
        query = self._waiting().where(approvals.c.id == approval_id)
        document = await self._database.read(lambda sql: sql.scalar(query))
        return _decode(document) if document else None

    async def look_up(self, approval_id: str) -> HeldCall | EndedCall | None:
        # One statement, so that a call which moves between the tables is found in one of them.
        waiting, ended = (
            select(table.c.document).where(table.c.id == approval_id).scalar_subquery()
            for table in (approvals, ended_approvals)
        )
        query = select(waiting, ended)
        waits, has_ended = await self._database.read(lambda sql: sql.execute(query).one())
        if not waits:
            return documents.decode("ended_call", has_ended, EndedCall) if has_ended else None
        held = _decode(waits)
        expired = held.expires_at <= self._database.now()
        return EndedCall(held, ApprovalState.EXPIRED) if expired else held

    async def change(self, held: HeldCall) -> bool:
        """Stores the next revision. False if another has been stored since this one was read."""
        values = _row(replace(held, revision=held.revision + 1))
        update = approvals.update().where(*_unchanged(held)).values(values)
        return await self._database.write(lambda sql: sql.execute(update).rowcount == 1)

    async def take(self, ended: EndedCall) -> bool:
        """True for exactly one of those who try."""
        try:
            return await self._database.write(lambda sql: self._take(sql, ended))
        finally:
            self._deleted = True

    async def make_void(self, approval_id: str, reason: str) -> None:
        """It does nothing to a call that has been answered."""
        while isinstance(held := await self.look_up(approval_id), HeldCall):
            await self.take(EndedCall(held, ApprovalState.VOID, reason))

    async def finish(self, ended: EndedCall) -> None:
        """Says what came of a call that was taken."""
        await self._database.write(lambda sql: self._keep(sql, ended))

    async def put_back(self, held: HeldCall) -> bool:
        """For a call that was taken and not run. False if a repeat of it has been held since."""
        insert = self._insert(replace(held, revision=held.revision + 1), announced=True)

        def put_back(sql: Connection) -> bool:
            if not sql.execute(insert).all():
                return False
            sql.execute(ended_approvals.delete().where(ended_approvals.c.id == held.id))
            return True

        return await self._database.write(put_back)

    async def count(self, caller: str, user: str | None) -> int:
        """Of that user, or with None of all the caller's. Those of jobs are left out."""
        query = select(func.count()).where(
            approvals.c.caller == caller,
            approvals.c.expires_at > self._database.now(),
            approvals.c.job.is_(None),
            *([approvals.c.user == user] if user else []),
        )
        return await self._database.read(lambda sql: sql.scalar(query) or 0)

    async def pending(
        self,
        asker: tuple[str, str | None],
        skills: Sequence[str],
        names: Collection[str],
        visible: Callable[[HeldCall], bool],
        after: Position | None,
    ) -> tuple[list[HeldCall], Position | None]:
        """A page of the visible calls of this asker, of these skills and for these approvers.

        The calls that expire soonest are on the first page. The second value is where the next
        page starts, if there is one.
        """
        caller, user = asker
        whose = or_(
            approvals.c.user == user if user else false(),
            (approvals.c.caller == caller) & approvals.c.user.is_(None),
            self._database.matches(approvals.c.skill, skills),
            *(approvals.c.approvers.contains(f"\n{name}\n", autoescape=True) for name in names),
        )
        place = approvals.c.expires_at, approvals.c.id
        query = self._waiting().where(whose).order_by(*place)
        if after:
            query = query.where(tuple_(*place) > tuple(after))

        def find(sql: Connection) -> tuple[list[HeldCall], Position | None]:
            found: list[HeldCall] = []
            size, last = 0, None
            with sql.scalars(query, execution_options={"yield_per": 8}) as rows:
                for held in filter(visible, map(_decode, rows)):
                    if len(found) == _MOST_LISTED or size >= LISTED_BYTES:
                        last = Position(found[-1].expires_at, found[-1].id)
                        break
                    found.append(held)
                    size += len(held.shown_json)
            return sorted(found, key=lambda held: -held.created_at), last

        return await self._database.read(find)

    async def approved_ids(self) -> list[str]:
        query = select(approvals.c.id).where(approvals.c.approved)
        return await self._database.read(lambda sql: list(sql.scalars(query)))

    async def unannounced(self) -> list[HeldCall]:
        """Some of the calls that can be answered, and of which nobody has been told."""
        query = self._waiting().where(~approvals.c.announced).limit(_ROWS_AT_A_TIME)
        return await self._database.read(lambda sql: list(map(_decode, sql.scalars(query))))

    async def mark_announced(self, approval_ids: Sequence[str]) -> None:
        update = approvals.update().where(approvals.c.id.in_(approval_ids)).values(announced=True)
        await self._database.write(lambda sql: sql.execute(update).close())

    async def prune(self) -> None:
        while await self._database.write(self._expire):
            self._deleted = True
        old = ended_approvals.c.at <= self._database.now() - _KEPT_SECONDS
        await self._database.prune(ended_approvals, old)

    def erase_soon(self) -> None:
        """For other rows that held secrets, and have been deleted."""
        self._deleted = True

    async def erase(self) -> None:
        """Call every second. It leaves no trace of deleted calls in the store's files."""
        if self._deleted:
            self._deleted, erased = False, False
            try:
                erased = await self._database.erase_deleted()
            finally:
                self._deleted |= not erased

    def _insert(self, held: HeldCall, **flags: bool) -> Any:
        insert = self._database.insert(approvals).values(_row(held) | flags)
        return insert.on_conflict_do_nothing().returning(approvals.c.id)

    def _expire(self, sql: Connection, *which: ColumnElement[bool]) -> bool:
        """Whether it found any."""
        query = select(approvals.c.document).where(
            approvals.c.expires_at <= self._database.now(), *which
        )
        found = sql.scalars(query.limit(_ROWS_AT_A_TIME)).all()
        for document in found:
            self._take(sql, EndedCall(_decode(document), ApprovalState.EXPIRED))
        self._deleted |= bool(found)
        return bool(found)

    def _take(self, sql: Connection, ended: EndedCall) -> bool:
        taken = sql.execute(approvals.delete().where(*_unchanged(ended.held))).rowcount == 1
        if taken:
            self._keep(sql, ended)
            # The innermost first, which is the order in which running jobs lock these rows.
            for job_id in reversed(lineage(ended.held.job_id) if ended.held.job_id else ()):
                wake(sql, job_id, self._database.now())
        return taken

    def _keep(self, sql: Connection, ended: EndedCall) -> None:
        document = documents.encode("ended_call", replace(ended, held=ended.held.without_secrets()))
        row = {"id": ended.held.id, "at": self._database.now(), "document": document}
        sql.execute(self._database.upsert(ended_approvals), row)

    def _waiting(self) -> Select[bytes]:
        unexpired = approvals.c.expires_at > self._database.now()
        return select(approvals.c.document).where(unexpired, approvals.c.answerable)


def _row(held: HeldCall) -> dict[str, Any]:
    names = "\n".join(name for group in held.by for name in group)
    return {
        "id": held.id,
        "expires_at": held.expires_at,
        "caller": held.caller,
        "user": held.user,
        "skill": held.skill,
        "document": documents.encode("held_call", held),
        "approvers": f"\n{names}\n" if names else None,
        "repeat_key": held.repeat_key,
        "revision": held.revision,
        "approved": held.approved,
        "job": held.job_id,
    }


def _unchanged(held: HeldCall) -> tuple[ColumnElement[bool], ...]:
    return approvals.c.id == held.id, approvals.c.revision == held.revision


def _decode(document: bytes) -> HeldCall:
    held: HeldCall = documents.decode("held_call", document, HeldCall)
    return held
