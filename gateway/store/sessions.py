"""What a session was shown, and what its calls have provided."""

import asyncio
from collections.abc import Collection, Coroutine, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from msgspec import Struct
from sqlalchemy import Connection, bindparam, select

from skillway.gateway.store import bulk
from skillway.gateway.store.briefly import BRIEF_SECONDS, briefly
from skillway.gateway.store.database import Database, StoreDown
from skillway.gateway.store.tables import pins, session_context
from skillway.tasks import Tasks

T = TypeVar("T")

IDLE_SECONDS = 30 * 60
TOUCH_SECONDS = 5
_MOST_TOUCHED = 100_000
_SESSIONS_PER_UPDATE = 500
# A call waits no longer than this for its pin.
_PIN_TIMEOUT_SECONDS = 2

_PINS = (
    "SELECT session, skill, version, revision, seen_at FROM (VALUES {rows}) AS asked "
    "CROSS JOIN pins WHERE session = column1 AND skill = column2"
)
# Built once, because a statement is a reference cycle and keeps its values until a full collection.
_TOUCHES = [
    table.update()
    .where(table.c.session.in_(bindparam("sessions")), table.c.seen_at > bindparam("since"))
    .values(seen_at=bindparam("now"))
    for table in (pins, session_context)
]
_SESSIONS_PINS = select(pins).where(
    pins.c.session == bindparam("session"), pins.c.seen_at > bindparam("since")
)


@dataclass(frozen=True, slots=True)
class Pin:
    """The version of a skill that a session was shown."""

    version: str
    # The revision of the route under which the session was first shown this version.
    revision: int

    @classmethod
    def only_shown(cls, version: str, revision: int) -> "Pin":
        """A pin that only records what was shown, so that a breaking change can be reported.

        The session can still be drawn for a canary, because the negated revision comes before every
        revision at which a version got weight.
        """
        return cls(version, -revision)


class _PinRequest(Struct):
    session_and_skill: tuple[str, str]
    needed: bool
    answer: asyncio.Future[Pin | None]


def _give_up(requests: Iterable[_PinRequest]) -> None:
    for request in requests:
        if not request.answer.done():
            request.answer.set_exception(StoreDown(tried=False))


class Sessions:
    """Stores the pins and the context of sessions, until they have been idle for `IDLE_SECONDS`."""

    def __init__(self, database: Database, tasks: Tasks) -> None:
        self._database = database
        self._tasks = tasks
        # The requests that the next look-up of pins will answer.
        self._requests: list[_PinRequest] = []
        self._touched: set[str] = set()
        # What calls have provided that is still on its way to the store.
        self._providing: dict[object, tuple[str, Collection[str]]] = {}

    async def pin(self, session: str, skill: str, *, needed: bool = True) -> Pin | None:
        """Raises `StoreDown` if the store is down, or if it is slow and the pin is not `needed`.

        Calls that arrive together share one query and one timer.
        """
        if not (requests := self._requests):
            look_up = self._tasks.spawn(self._look_up())
            look_up.add_done_callback(lambda _: self._close(requests))
        request = _PinRequest((session, skill), needed, asyncio.get_running_loop().create_future())
        requests.append(request)
        return await request.answer

    def _close(self, requests: list[_PinRequest]) -> None:
        """Fails the requests that a look-up has left open, even if the look-up never began."""
        if requests is self._requests:
            self._requests = []
        _give_up(requests)

    async def _look_up(self) -> None:
        requests, self._requests = self._requests, []
        asked, since = {request.session_and_skill for request in requests}, self._idle_before()
        optional = (request for request in requests if not request.needed)
        timer = asyncio.get_running_loop().call_later(BRIEF_SECONDS, _give_up, optional)
        try:
            rows = await self._database.read(
                lambda sql: bulk.fetch(sql, _PINS, asked), _PIN_TIMEOUT_SECONDS
            )
        except StoreDown:
            return
        finally:
            timer.cancel()
        found = {
            (session, skill): Pin(version, revision)
            for session, skill, version, revision, seen_at in rows
            if seen_at > since
        }
        for request in requests:
            if not request.answer.done():
                request.answer.set_result(found.get(request.session_and_skill))

    async def pins(self, session: str) -> dict[str, Pin]:
        given = {"session": session, "since": self._idle_before()}
        rows = await self._database.read(
            lambda sql: sql.execute(_SESSIONS_PINS, given).all(), _PIN_TIMEOUT_SECONDS
        )
        return {row.skill: Pin(row.version, row.revision) for row in rows}

    async def set_pins(self, session: str, chosen: Mapping[str, Pin]) -> None:
        upsert, now = self._database.upsert(pins), self._database.now()
        row = {"session": session, "seen_at": now}
        rows = [
            {**row, "skill": skill, "version": pin.version, "revision": pin.revision}
            for skill, pin in sorted(chosen.items())
        ]
        await self._database.write(lambda sql: sql.execute(upsert, rows).close())

    async def context(self, session: str) -> set[str]:
        """The names that calls of this session have provided."""
        columns = session_context.c
        query = select(columns.name).where(
            columns.session == session, columns.seen_at > self._idle_before()
        )
        unsaved = [names for whose, names in self._providing.values() if whose == session]
        return (await self._database.read(lambda sql: set(sql.scalars(query)))).union(*unsaved)

    async def provide(self, session: str, names: Collection[str]) -> None:
        insert = self._database.insert(session_context)
        upsert = insert.on_conflict_do_update(
            index_elements=["session", "name"], set_={"seen_at": insert.excluded.seen_at}
        )
        rows = [
            {"session": session, "name": n, "seen_at": self._database.now()} for n in sorted(names)
        ]
        self._providing[upsert] = session, names
        try:
            await self._database.write(lambda sql: sql.execute(upsert, rows).close())
        finally:
            del self._providing[upsert]

    async def briefly(self, work: Coroutine[Any, Any, T]) -> T:
        return await briefly(self._tasks, work)

    def touch(self, session: str) -> None:
        """Note that the session is not idle. `save_touches` stores that, in bulk."""
        if len(self._touched) < _MOST_TOUCHED:
            self._touched.add(session)

    async def save_touches(self) -> None:
        touched, self._touched = sorted(self._touched), set()

        def update(sql: Connection) -> None:
            for start in range(0, len(touched), _SESSIONS_PER_UPDATE):
                some = touched[start : start + _SESSIONS_PER_UPDATE]
                # Drivers keep a compiled statement for each length that they see.
                some += some[:1] * (_SESSIONS_PER_UPDATE - len(some))
                for touch in _TOUCHES:
                    sql.execute(
                        touch,
                        {
                            "sessions": some,
                            "since": self._idle_before(),
                            "now": self._database.now(),
                        },
                    )

        if touched:
            await self._database.write(update)

    async def prune(self) -> None:
        for table in (pins, session_context):
            await self._database.prune(table, table.c.seen_at <= self._idle_before())

    def _idle_before(self) -> float:
        return self._database.now() - IDLE_SECONDS
