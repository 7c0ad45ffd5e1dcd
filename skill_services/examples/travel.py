"""A workflow: trip_planning calls three skills side by side, and can do without one of them."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from pydantic import TypeAdapter

from skillway import CallError, Context, SkillError, skill
from skillway.skill_services.examples._calendar import calendar_of, open_calendars
from skillway.skill_services.examples._cities import SOURCE, find_city, kilometres_between
from skillway.skill_services.examples._storage import Database


@dataclass(frozen=True)
class Flight:
    number: str
    departs: datetime
    minutes: int
    price_usd: int


@dataclass(frozen=True)
class Flights:
    flights: list[Flight]
    source: str


@dataclass(frozen=True)
class Hotel:
    name: str
    stars: int
    total_usd: int


@dataclass(frozen=True)
class Hotels:
    hotels: list[Hotel]
    source: str


@dataclass(frozen=True)
class Availability:
    free: bool
    clashes: list[str]


@dataclass(frozen=True)
class Trip:
    outbound: Flight
    inbound: Flight
    hotel: Hotel | None
    total_usd: int
    warnings: list[str]
    source: str


_FLIGHTS = TypeAdapter(Flights)
_HOTELS = TypeAdapter(Hotels)


@asynccontextmanager
async def lifespan() -> AsyncIterator[Database]:
    yield open_calendars()


@skill(
    version="1.0.0",
    effect="read",
    keywords=["flight", "fly", "plane", "航班", "机票"],
    examples=[{"origin": "Beijing", "destination": "Shanghai", "day": "2027-01-05"}],
)
async def flight_search(origin: str, destination: str, day: date) -> Flights:
    """One-way flights between two cities on a day, cheapest first. Sample data; books nothing."""
    start, end = find_city(origin), find_city(destination)
    if start == end:
        raise SkillError("The origin and the destination are the same city.")
    distance = kilometres_between(start, end)
    dice = random.Random(f"{start.name} {end.name} {day}")
    flights = [
        Flight(
            number=f"SW{dice.randint(100, 999)}",
            departs=datetime.combine(day, time(hour, dice.choice([0, 15, 30, 45])), UTC),
            minutes=round(40 + distance / 13),
            price_usd=round((60 + distance * 0.08) * dice.uniform(0.8, 1.4)),
        )
        for hour in (8, 13, 19)
    ]
    return Flights(sorted(flights, key=lambda flight: flight.price_usd), SOURCE)


@skill(
    version="1.0.0",
    effect="read",
    keywords=["hotel", "stay", "accommodation", "酒店", "住宿"],
    examples=[{"city": "Shanghai", "check_in": "2027-01-05", "check_out": "2027-01-07"}],
)
async def hotel_search(city: str, check_in: date, check_out: date) -> Hotels:
    """Hotels in a city for a stay, cheapest first. Sample data; books nothing."""
    place, nights = find_city(city), (check_out - check_in).days
    if nights < 1:
        raise SkillError("check_out must be at least a day after check_in.")
    dice = random.Random(f"{place.name} {check_in}")
    hotels = [
        Hotel(f"{place.name} {kind}", stars, nights * (stars * 35 + dice.randint(0, 30)))
        for kind, stars in (("Station Inn", 2), ("Garden Hotel", 4), ("Grand", 5))
    ]
    return Hotels(hotels, SOURCE)


@skill(
    version="1.0.0",
    effect="read",
    keywords=["free", "available", "clash", "日程冲突", "是否有空"],
    examples=[{"first_day": "2027-01-05", "last_day": "2027-01-07"}],
)
def schedule_check(first_day: date, last_day: date, context: Context) -> Availability:
    """Whether the user is free to be away on a run of days, and which meetings would clash."""
    with calendar_of(context) as calendar:
        meetings = calendar.between(first_day, last_day)
    clashes = [f"{meeting.title} at {meeting.start.isoformat()}" for meeting in meetings]
    return Availability(not clashes, clashes)


@skill(
    version="1.0.0",
    effect="read",
    depends_on={"flight_search": "1", "hotel_search": "1", "schedule_check": "1"},
    keywords=["trip", "travel", "itinerary", "出差", "行程规划", "旅行"],
    examples=[
        {"origin": "北京", "destination": "上海", "leave": "2027-01-05", "back": "2027-01-07"}
    ],
)
async def trip_planning(
    origin: str, destination: str, leave: date, back: date, context: Context
) -> Trip:
    """Plan a round trip: the cheapest flights and hotel, checked against the user's meetings.
    Sample data; books nothing.

    Args:
        leave: The day of the flight out.
        back: The day of the flight home.
    """
    if back < leave:
        raise SkillError("`back` is before `leave`.")
    warnings: list[str] = []

    async def flights(start: str, end: str, day: date) -> list[Flight]:
        arguments = {"origin": start, "destination": end, "day": day}
        return _FLIGHTS.validate_python(await context.invoke("flight_search", arguments)).flights

    async def cheapest_hotel() -> Hotel | None:
        if back == leave:
            return None
        stay = {"city": destination, "check_in": leave, "check_out": back}
        try:
            return _HOTELS.validate_python(await context.invoke("hotel_search", stay)).hotels[0]
        except CallError as failed:
            warnings.append(f"No hotel is included: hotel_search failed ({failed.error.code}).")
            return None

    outbound, inbound, hotel, schedule = await asyncio.gather(
        flights(origin, destination, leave),
        flights(destination, origin, back),
        cheapest_hotel(),
        context.invoke("schedule_check", {"first_day": leave, "last_day": back}),
    )
    pairs = [(out, home) for out in outbound for home in inbound if _connects(out, home)]
    if not pairs:
        raise SkillError("No flight home leaves after a flight out has landed. Stay longer.")
    out, home = min(pairs, key=lambda pair: pair[0].price_usd + pair[1].price_usd)
    warnings += [f"The trip clashes with {clash}." for clash in schedule["clashes"]]
    total = out.price_usd + home.price_usd + (hotel.total_usd if hotel else 0)
    return Trip(out, home, hotel, total, warnings, SOURCE)


def _connects(out: Flight, home: Flight) -> bool:
    return (home.departs - out.departs).total_seconds() > out.minutes * 60
