"""Each user's meetings, in SQLite."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from pydantic import TypeAdapter

from skillway import Context, SkillError
from skillway.skill_services.examples._storage import Database, owner

MOST_LISTED = 100

_SCHEMA = (
    """CREATE TABLE meetings (
        meeting_id TEXT PRIMARY KEY, owner TEXT, starts REAL, ends REAL,
        first_day TEXT, last_day TEXT, words TEXT, document TEXT
    )""",
    "CREATE INDEX by_owner ON meetings (owner, starts)",
)


@dataclass(frozen=True)
class Meeting:
    meeting_id: str
    title: str
    start: datetime
    duration_minutes: int
    attendees: list[str]
    location: str | None
    cancelled: bool


_MEETING = TypeAdapter(Meeting)


def open_calendars() -> Database:
    return Database("meetings", _SCHEMA)


@contextmanager
def calendar_of(context: Context) -> Iterator["Calendar"]:
    with context.state.transaction() as connection:
        yield Calendar(connection, owner(context.caller, context.user))


@dataclass(frozen=True)
class Calendar:
    _connection: sqlite3.Connection
    _owner: str

    def get(self, meeting_id: str) -> Meeting:
        for meeting in self._select("meeting_id = ?", meeting_id):
            return meeting
        raise SkillError("No meeting has that meeting_id. Find it with meeting_query.")

    def search(self, text: str) -> list[Meeting]:
        return self._select("instr(words, ?) ORDER BY starts DESC", text.casefold())

    def between(self, first: date, last: date) -> list[Meeting]:
        """A meeting's days are those of the time zone that it was booked in."""
        if last < first:
            raise SkillError("The last day is before the first.")
        where = "last_day >= ? AND first_day <= ? AND ends > starts ORDER BY starts"
        return self._select(where, first.isoformat(), last.isoformat())

    def save(self, meeting: Meeting) -> Meeting:
        # A cancelled meeting takes no time, so it clashes with none and is on no schedule.
        seconds = 0 if meeting.cancelled else meeting.duration_minutes * 60
        starts = meeting.start.timestamp()
        ends = starts + seconds
        where = "meeting_id != ? AND max(starts, ?) < min(ends, ?)"
        for clash in self._select(where, meeting.meeting_id, starts, ends):
            raise SkillError(
                f"That clashes with {clash.title!r}, at {clash.start.isoformat()} for "
                f"{clash.duration_minutes} minutes. Choose another time."
            )
        try:
            last_moment = meeting.start + timedelta(seconds=max(seconds - 1, 0))
        except OverflowError:
            raise SkillError("That is too far in the future.") from None
        days = meeting.start.date().isoformat(), last_moment.date().isoformat()
        words = "\n".join([meeting.title, meeting.location or "", *meeting.attendees]).casefold()
        document = _MEETING.dump_json(meeting)
        self._connection.execute(
            "REPLACE INTO meetings VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (meeting.meeting_id, self._owner, starts, ends, *days, words, document),
        )
        return meeting

    def _select(self, where: str, *values: object) -> list[Meeting]:
        rows = self._connection.execute(
            f"SELECT document FROM meetings WHERE owner = ? AND {where} LIMIT {MOST_LISTED + 1}",
            (self._owner, *values),
        )
        return [_MEETING.validate_json(document) for (document,) in rows]
