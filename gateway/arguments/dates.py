"""Turns a spoken or oddly spelled date into RFC 3339, if it has exactly one reading.

The grammar is small and must match the whole text. General date parsers skip what they do not know
and guess the rest, which can silently book a meeting on the wrong day.
"""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta

from skillway.gateway.arguments.clock import TimeOfDay, read_clock
from skillway.gateway.arguments.days import read_day
from skillway.gateway.arguments.numerals import normalised

_LONGEST = 64
_DATE_EXAMPLE = "YYYY-MM-DD"
_MOMENT_EXAMPLE = "YYYY-MM-DDThh:mm:ss"
_CONTRACTIONS = {
    "tonight": "today night", "last night": "yesterday night", "this morning": "today morning",
    "this afternoon": "today afternoon", "this evening": "today evening",
    "今晚": "今天晚上", "明晚": "明天晚上", "昨晚": "昨天晚上",
    "今早": "今天早上", "明早": "明天早上",
}  # fmt: skip
_CONTRACTION = re.compile("|".join(_CONTRACTIONS))
# Splits off a trailing part of the day, as in "3pm today afternoon".
_PART_OF_DAY = re.compile(r"(.*?) ?(morning|afternoon|evening|night|上午|早上|下午|晚上)")
# Where a day and a time can meet: a space, ISO's "T", or next to a Chinese character.
_BOUNDARY = re.compile(r" |(?<=\d)t(?=\d)|(?<=[\u4e00-\u9fff])|(?=[\u4e00-\u9fff])")
_SPAN = r"(?P<count>\d{1,4}|an?|half an|半) ?个?(?P<unit>hour|minute|min|小时|分钟)s?"
_FROM_NOW = [
    re.compile(rf"in {_SPAN}(?P<back>)", re.ASCII),
    re.compile(rf"{_SPAN}(?: from now|[以之]?后|(?P<back> ago|[以之]?前))", re.ASCII),
]


class UnclearDate(Exception):
    """A date with several readings, or none. Only `readings` may reveal the date itself."""

    def __init__(self, reason: str, example: str, readings: list[str] | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.example = example
        self.readings = readings or []


def read_date(text: str, now: datetime) -> str | None:
    """None if the text is no date at all."""
    phrase = _phrase(text)
    if moment := _from_now(phrase, now):
        return moment.date().isoformat()
    part = _PART_OF_DAY.fullmatch(phrase)
    days = read_day(part[1] if part else phrase, now.date())
    if days is None:
        if not (split := _day_and_clock(phrase, now.date())):
            return None
        days, clock = split
        if not clock.readings:
            raise UnclearDate("its time does not settle the day", _DATE_EXAMPLE)
        if clock.zone and len(days) == 1:
            # The text may mean the day as written, or the day that it then is in the user's zone.
            days = days | {_in_zone(min(days), clock, now).astimezone(now.tzinfo).date()}
    return _only_day(days, _DATE_EXAMPLE).isoformat()


def read_date_time(text: str, now: datetime) -> str | None:
    """None if the text is no date at all. A time without a zone is the user's."""
    phrase = _phrase(text)
    if moment := _from_now(phrase, now):
        return moment.isoformat(timespec="seconds")
    if not (split := _day_and_clock(phrase, now.date())):
        part = _PART_OF_DAY.fullmatch(phrase)
        if read_day(part[1] if part else phrase, now.date()) is not None:
            raise UnclearDate("it has no time of day", _MOMENT_EXAMPLE)
        if read_clock(phrase, twenty_four_hours=False):
            raise UnclearDate("it has no day", _MOMENT_EXAMPLE)
        return None
    days, clock = split
    day = _only_day(days, _MOMENT_EXAMPLE)
    if len(clock.readings) != 1:
        readings = [reading.isoformat("minutes") for reading in clock.readings]
        raise UnclearDate("it names no single time of day", _MOMENT_EXAMPLE, readings)
    moment = _in_zone(day, clock, now)
    if moment.utcoffset() != moment.replace(fold=1).utcoffset():
        reason = "the clocks change then, so that this time comes twice or never"
        raise UnclearDate(reason, f"{_MOMENT_EXAMPLE}+hh:mm")
    written = moment.isoformat()
    return f"{written[:19]}.{clock.fraction}{written[19:]}" if clock.fraction else written


def read_time(text: str, now: datetime) -> str | None:
    """None if the text is no time of day. It has a zone only if the text gives one."""
    if not (clock := read_clock(_phrase(text), twenty_four_hours=False)):
        return None
    if len(clock.readings) != 1:
        readings = [reading.isoformat("minutes") for reading in clock.readings]
        raise UnclearDate("it names no single time of day", "15:00:00", readings)
    written = clock.readings[0].replace(tzinfo=clock.zone).isoformat()
    return f"{written[:8]}.{clock.fraction}{written[8:]}" if clock.fraction else written


def _phrase(text: str) -> str:
    if len(text) > _LONGEST:
        return ""
    phrase = _CONTRACTION.sub(lambda short: _CONTRACTIONS[short[0]], normalised(text))
    return phrase.removeprefix("on ")


def _from_now(phrase: str, now: datetime) -> datetime | None:
    if phrase in ("now", "right now", "现在", "現在"):
        return now
    match = _FROM_NOW[0].fullmatch(phrase) or _FROM_NOW[1].fullmatch(phrase)
    if not match:
        return None
    count = {"a": 1, "an": 1, "half an": 0.5, "半": 0.5}.get(match["count"]) or int(match["count"])
    span = timedelta(minutes=count * (60 if match["unit"] in ("hour", "小时") else 1))
    # Add in UTC, so that a daylight saving change does not alter the span.
    return (now.astimezone(UTC) + (-span if match["back"] else span)).astimezone(now.tzinfo)


def _day_and_clock(phrase: str, today: date) -> tuple[set[date], TimeOfDay] | None:
    for day_phrase, clock_phrase in _halves(phrase):
        year_first = day_phrase[:4].isdigit()
        if clock := read_clock(clock_phrase, twenty_four_hours=year_first):
            days = read_day(day_phrase, today)
            if days is not None:
                return days, clock
    return None


def _halves(phrase: str) -> Iterator[tuple[str, str]]:
    for boundary in _BOUNDARY.finditer(phrase):
        first, second = phrase[: boundary.start()], phrase[boundary.end() :]
        yield first, second
        yield second.removeprefix("on "), first
        if part := _PART_OF_DAY.fullmatch(second):
            yield part[1], f"{part[2]} {first}"


def _only_day(days: set[date], example: str) -> date:
    if len(days) > 1:
        raise UnclearDate("it can mean more than one day", example, sorted(map(str, days)))
    if not days:
        raise UnclearDate("the calendar has no such day", example)
    return min(days)


def _in_zone(day: date, clock: TimeOfDay, now: datetime) -> datetime:
    # Shifting between zones overflows at the calendar's two ends.
    if day in (date.min, date.max):
        raise UnclearDate("it is at the very end of the calendar", f"{_MOMENT_EXAMPLE}+hh:mm")
    return datetime.combine(day, clock.readings[0], clock.zone or now.tzinfo)
