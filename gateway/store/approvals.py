"""Calls that wait for a person's yes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, Select, func, select

from skillway.contracts import documents
from skillway.contracts.limits import MIB
from skillway.gateway.store.database import Database
from skillway.gateway.store.tables import approvals

_MOST_LISTED = 500
LISTED_BYTES = 4 * MIB


@dataclass(frozen=True, slots=True)
class HeldCall:
    id: str
    created_at: float
    expires_at: float
    caller: str
    user: str | None
    roles: tuple[str, ...]
    session: str | None
    origin: str
    skill: str
    version: str
    digest: str
    # What the caller gave as `version`, which decides whether this one is still open to it.
    asked_version: str | None
    # Exactly what will be sent.
    arguments_json: str
    # The same with secrets masked, for the person who is asked.
    shown_json: str
    idempotency_key: str | None
    fingerprint: str | None
    traceparent: str
    # The route's revision under which its version was drawn, if it was.
    drawn_at: int | None


class HeldCalls:
    def __init__(self, database: Database) -> None:
        self._database = database
        # A held call's arguments may hold a password. An earlier process may have left some.
        self._deleted = True

    async def add(self, held: HeldCall, *, answerable: bool = True) -> HeldCall:
        """Returns the call that waits under this id, which may be an earlier one."""
        insert = self._database.insert(approvals).values(
            id=held.id,
            expires_at=held.expires_at,
            caller=held.caller,
            skill=held.skill,
            document=documents.encode("held_call", held),
            answerable=answerable,
        )
        own = approvals.c.id == held.id

        def add(sql: Connection) -> HeldCall:
            sql.execute(approvals.delete().where(own, approvals.c.expires_at <= held.created_at))
            sql.execute(insert.on_conflict_do_nothing())
            document = sql.scalar(select(approvals.c.document).where(own))
            return _decode(document) if document else held

        return await self._database.write(add)

    async def make_answerable(self, approval_ids: Sequence[str]) -> None:
        update = approvals.update().where(approvals.c.id.in_(approval_ids)).values(answerable=True)
        await self._database.write(lambda sql: sql.execute(update).close())

    async def get(self, approval_id: str) -> HeldCall | None:
        query = self._waiting().where(approvals.c.id == approval_id)
        document = await self._database.read(lambda sql: sql.scalar(query))
        return _decode(document) if document else None

    async def take(self, approval_id: str) -> bool:
        """True for exactly one of those who try."""
        delete = approvals.delete().where(approvals.c.id == approval_id)
        try:
            return await self._database.write(lambda sql: sql.execute(delete).rowcount == 1)
        finally:
            self._deleted = True

    async def count(self, caller: str) -> int:
        waiting = approvals.c.caller == caller, approvals.c.expires_at > self._database.now()
        query = select(func.count()).where(*waiting)
        return await self._database.read(lambda sql: sql.scalar(query) or 0)

    async def pending(
        self, caller: str, skills: Sequence[str], visible: Callable[[HeldCall], bool]
    ) -> list[HeldCall]:
        """The visible ones among this caller's and these skills', the newest first."""
        whose = (approvals.c.caller == caller) | self._database.matches(approvals.c.skill, skills)
        query = self._waiting().where(whose).order_by(approvals.c.expires_at.desc())

        def find(sql: Connection) -> list[HeldCall]:
            found, size = [], 0
            with sql.scalars(query, execution_options={"yield_per": 8}) as rows:
                for held in filter(visible, map(_decode, rows)):
                    found.append(held)
                    size += len(held.shown_json)
                    if len(found) == _MOST_LISTED or size >= LISTED_BYTES:
                        break
            return found

        return await self._database.read(find)

    async def prune(self) -> None:
        await self._database.prune(approvals, approvals.c.expires_at <= self._database.now())
        self._deleted = True

    async def erase(self) -> None:
        """Call every second. It leaves no trace of deleted calls in the store's files."""
        if self._deleted:
            self._deleted, erased = False, False
            try:
                erased = await self._database.erase_deleted()
            finally:
                self._deleted |= not erased

    def _waiting(self) -> Select[bytes]:
        unexpired = approvals.c.expires_at > self._database.now()
        return select(approvals.c.document).where(unexpired, approvals.c.answerable)


def _decode(document: bytes) -> HeldCall:
    held: HeldCall = documents.decode("held_call", document, HeldCall)
    return held
