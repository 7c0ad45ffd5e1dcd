"""Every time of day that a phrase could mean, in English or Chinese."""

import re
from dataclasses import dataclass
from datetime import time, timedelta, timezone

_AFTER_NOON = {12: 12} | {hour: hour % 12 + 12 for hour in [*range(1, 12), *range(13, 24)]}
_BEFORE_NOON = {hour: hour for hour in range(12)}
# "12 at night" and "1 at night" are left out: they may lie on either of two days.
_EVENING = {hour: later for hour, later in _AFTER_NOON.items() if later >= 17}
# For each part of the day, the hours that it can go with, and what they are on a 24-hour clock.
_PARTS: dict[str, dict[int, int]] = {
    "am": _BEFORE_NOON | {12: 0},
    **dict.fromkeys(["morning", "上午", "早上", "早晨", "清晨"], _BEFORE_NOON),
    "凌晨": {hour: hour for hour in range(7)},
    "中午": {11: 11, 12: 12, 1: 13, 2: 14, 13: 13, 14: 14},
    **dict.fromkeys(["pm", "afternoon", "下午"], _AFTER_NOON),
    **dict.fromkeys(["evening", "night", "傍晚", "晚上", "夜里"], _EVENING),
}
_ZONE = r"(?: ?(?P<utc>z|utc|gmt)?(?P<offset>[-+](?:[01]?\d|2[0-3])(?::?[0-5]\d)?)?)"
_DIGITAL = r":(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:\.(?P<fraction>\d{1,9}))?)?"
_ENGLISH = re.compile(
    r"(?:(?:in the )?(?P<before>morning|afternoon|evening|night) )?(?:at )?"
    rf"(?P<hour>\d\d?)(?:{_DIGITAL})?(?P<spoken> o'?clock)?"
    rf"(?: ?(?:in the |at )?(?P<part>am|pm|morning|afternoon|evening|night))?{_ZONE}",
    re.ASCII,
)
_CHINESE = re.compile(
    r"(?P<part>上午|早上|早晨|清晨|凌晨|中午|下午|傍晚|晚上|夜里)?(?P<hour>\d\d?)"
    rf"(?:{_DIGITAL}|(?P<spoken>[点时])(?:钟|整|(?P<half>半)|(?P<quarters>[13])刻"
    r"|(?P<minutes>[0-5]?\d)(?:分(?:(?P<seconds>[0-5]?\d)秒)?)?)?)",
    re.ASCII,
)


@dataclass(frozen=True, slots=True)
class TimeOfDay:
    """What a phrase says about the time of day."""

    # Empty when the phrase contradicts itself, as "15am" does.
    readings: tuple[time, ...]
    # The fractional digits of the seconds, as they were written.
    fraction: str = ""
    zone: timezone | None = None


def read_clock(phrase: str, *, twenty_four_hours: bool) -> TimeOfDay | None:
    """With `twenty_four_hours`, even "9:00" is read on the 24-hour clock, as after "2026-01-05"."""
    if phrase.removeprefix("at ") in ("noon", "midday", "12 noon", "中午", "正午"):
        return TimeOfDay((time(12),))
    if phrase.removeprefix("at ") in ("midnight", "午夜"):
        return TimeOfDay(())
    match = _ENGLISH.fullmatch(phrase) or _CHINESE.fullmatch(phrase)
    if not match:
        return None
    parts = {name: part for name, part in match.groupdict().items() if part}
    if len(parts) == 1 and not phrase.startswith("at "):
        return None
    if _may_be_a_range(parts, twenty_four_hours):
        return None
    minute = int(parts.get("minute") or parts.get("minutes") or 0)
    minute += 30 * ("half" in parts) + 15 * int(parts.get("quarters", 0))
    second = int(parts.get("second") or parts.get("seconds") or 0)
    readings = tuple(time(hour, minute, second) for hour in _hours(parts, twenty_four_hours))
    return TimeOfDay(readings, parts.get("fraction", ""), _zone(parts))


def _may_be_a_range(parts: dict[str, str], twenty_four_hours: bool) -> bool:
    """Whether what looks like a UTC offset could be the end of a range, as in "09:00-10:00"."""
    offset = parts.get("offset", "")
    if not offset.startswith("-") or "utc" in parts or "second" in parts:
        return False
    return not (
        twenty_four_hours and offset[1:3].isdigit() and int(offset[1:3]) < int(parts["hour"])
    )


def _hours(parts: dict[str, str], twenty_four_hours: bool) -> list[int]:
    hour = int(parts["hour"])
    if named := [_PARTS[parts[place]] for place in ("before", "part") if place in parts]:
        meant = {hours.get(hour) for hours in named}
        return [found for found in meant if found is not None and len(meant) == 1]
    if hour > 23:
        return []
    digital = "minute" in parts and (twenty_four_hours or len(parts["hour"]) == 2)
    if digital or hour > 12 or parts["hour"].startswith("0"):
        return [hour]
    return [hour % 12, hour % 12 + 12]


def _zone(parts: dict[str, str]) -> timezone | None:
    if "offset" not in parts:
        return timezone(timedelta()) if "utc" in parts else None
    digits = parts["offset"][1:].replace(":", "")
    hours, minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits), 0)
    offset = timedelta(hours=hours, minutes=minutes)
    return timezone(-offset if parts["offset"].startswith("-") else offset)
