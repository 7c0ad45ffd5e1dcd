"""A calendar on SQLite. A model may change a meeting only once its session has seen one."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated, Any

from pydantic import AwareDatetime, Field

from skillway import Context, skill
from skillway.skill_services.examples._calendar import (
    MOST_LISTED,
    Meeting,
    calendar_of,
    open_calendars,
)
from skillway.skill_services.examples._storage import Database

Text = Annotated[str, Field(min_length=1, max_length=200)]
Minutes = Annotated[int, Field(ge=1, le=24 * 60)]
Attendees = Annotated[list[Text], Field(max_length=100)]


@dataclass(frozen=True)
class Meetings:
    meetings: list[Meeting]
    more: Annotated[bool, Field(description="Whether a narrower request would show others.")]


@asynccontextmanager
async def lifespan() -> AsyncIterator[Database]:
    yield open_calendars()


@skill(
    version="1.0.0",
    effect="write",
    provides=["meeting_id"],
    keywords=["book", "meeting", "appointment", "创建会议", "安排会议", "预约", "开会"],
    examples=[{"title": "Review", "start": "2027-01-05T15:00:00+08:00", "attendees": ["Li Na"]}],
)
def meeting_create(
    title: Text,
    start: AwareDatetime,
    context: Context,
    duration_minutes: Minutes = 60,
    attendees: Attendees | None = None,
    location: Text | None = None,
) -> Meeting:
    """Book a new meeting in the user's calendar. To move or cancel one, use meeting_modify.

    Args:
        title: What it is about.
        start: When it begins.
        attendees: Names or addresses of the others. They are not notified.
        location: A room or a link.
    """
    meeting_id = f"m-{secrets.token_hex(6)}"
    meeting = Meeting(meeting_id, title, start, duration_minutes, attendees or [], location, False)
    with calendar_of(context) as calendar:
        return calendar.save(meeting)


@skill(
    version="1.0.0",
    effect="read",
    provides=["meeting_id"],
    keywords=["find", "meeting", "attendee", "查询会议", "查找会议", "会议详情"],
    examples=[{"text": "review"}, {}],
)
def meeting_query(context: Context, text: str = "") -> Meetings:
    """Find the user's meetings and their ids, latest first. For a day's plan, use schedule_query.

    Args:
        text: Part of the title, the location or an attendee's name. Empty finds all.
    """
    with calendar_of(context) as calendar:
        return _listed(calendar.search(text))


@skill(
    version="1.0.0",
    effect="idempotent",
    requires=["meeting_id"],
    keywords=["move", "reschedule", "cancel", "meeting", "修改会议", "改期", "推迟", "取消会议"],
    examples=[{"meeting_id": "m-3f9a1c0b7d2e", "start": "2027-01-05T16:00:00+08:00"}],
)
def meeting_modify(
    meeting_id: str,
    context: Context,
    title: Text | None = None,
    start: AwareDatetime | None = None,
    duration_minutes: Minutes | None = None,
    attendees: Attendees | None = None,
    location: Text | None = None,
    cancelled: bool | None = None,
) -> Meeting:
    """Move, change or cancel a meeting that exists. What is left out stays as it is.

    Args:
        meeting_id: From meeting_create, meeting_query or schedule_query.
        attendees: The whole new list.
        cancelled: True cancels the meeting, and false brings it back.
    """
    changes: dict[str, Any] = {
        "title": title,
        "start": start,
        "duration_minutes": duration_minutes,
        "attendees": attendees,
        "location": location,
        "cancelled": cancelled,
    }
    given = {name: value for name, value in changes.items() if value is not None}
    with calendar_of(context) as calendar:
        return calendar.save(replace(calendar.get(meeting_id), **given))


@skill(
    version="1.0.0",
    effect="read",
    provides=["meeting_id"],
    keywords=["schedule", "agenda", "calendar", "busy", "日程", "有什么安排", "有空"],
    examples=[{"day": "2027-01-05"}, {"day": "2027-01-04", "last_day": "2027-01-08"}],
)
def schedule_query(day: date, context: Context, last_day: date | None = None) -> Meetings:
    """The user's schedule for a day or a run of days, in order of time.

    Args:
        day: The day, or the first of them.
        last_day: The last day, if there are several.
    """
    with calendar_of(context) as calendar:
        return _listed(calendar.between(day, last_day or day))


def _listed(meetings: list[Meeting]) -> Meetings:
    return Meetings(meetings[:MOST_LISTED], more=len(meetings) > MOST_LISTED)
