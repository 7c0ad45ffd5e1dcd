import asyncio

import pytest

from skillway.skill_services.examples import meetings
from skillway.testing import ainvoke

REVIEW = {"title": "Review", "start": "2027-01-05T07:00:00+08:00", "attendees": ["李娜"]}


@pytest.fixture
async def call():
    async with meetings.lifespan() as state:
        yield lambda name, arguments, **context: ainvoke(
            getattr(meetings, name), arguments, state=state, **context
        )


async def titles(call, name, arguments, **context):
    found = (await call(name, arguments, **context)).unwrap()["meetings"]
    return [meeting["title"] for meeting in found]


async def test_meeting_is_found_by_its_words_and_its_local_day(call):
    (await call("meeting_create", REVIEW)).unwrap()
    assert await titles(call, "meeting_query", {"text": "REV"}) == ["Review"]
    assert await titles(call, "meeting_query", {"text": "李娜"}) == ["Review"]
    assert await titles(call, "meeting_query", {"text": "%"}) == []
    assert await titles(call, "schedule_query", {"day": "2027-01-05"}) == ["Review"]
    assert await titles(call, "schedule_query", {"day": "2027-01-04"}) == []


async def test_meeting_outlives_the_process(call):
    created = (await call("meeting_create", REVIEW)).unwrap()
    async with meetings.lifespan() as state:
        found = await ainvoke(meetings.meeting_query, {}, state=state)
    assert found.unwrap()["meetings"] == [created]


async def test_change_keeps_what_it_does_not_name(call):
    created = (await call("meeting_create", REVIEW)).unwrap()
    change = {"meeting_id": created["meeting_id"], "start": "2027-01-05T07:30:00+08:00"}
    assert (await call("meeting_modify", change)).unwrap() == created | change


async def test_one_of_several_bookings_of_a_slot_wins(call):
    results = await asyncio.gather(*(call("meeting_create", REVIEW) for _ in range(4)))
    assert ["clashes" in result.error.message for result in results if result.error] == [True] * 3


async def test_cancelled_meeting_frees_its_slot(call):
    created = (await call("meeting_create", REVIEW)).unwrap()
    await call("meeting_modify", {"meeting_id": created["meeting_id"], "cancelled": True})
    await call("meeting_create", REVIEW | {"title": "Lunch"})
    assert await titles(call, "schedule_query", {"day": "2027-01-05"}) == ["Lunch"]


@pytest.mark.parametrize("stranger", [{"user": "bob"}, {"user": "ann", "caller": "other"}, {}])
async def test_meetings_are_private_to_their_caller_and_user(call, stranger):
    created = (await call("meeting_create", REVIEW, user="ann")).unwrap()
    assert await titles(call, "meeting_query", {}, **stranger) == []
    change = {"meeting_id": created["meeting_id"], "title": "Mine"}
    assert (await call("meeting_modify", change, **stranger)).error.code == "skill_error"
