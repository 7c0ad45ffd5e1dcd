"""Every day that a phrase could mean, in English or Chinese."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta

from skillway.gateway.arguments.numerals import WEEKDAYS

# None if the phrase names no day at all, and empty if the calendar has no such day.
Readings = set[date] | None

_NAMED = {
    "today": 0, "tomorrow": 1, "yesterday": -1, "day after tomorrow": 2, "day before yesterday": -2,
    "今天": 0, "今日": 0, "明天": 1, "明日": 1, "后天": 2, "大后天": 3,
    "昨天": -1, "昨日": -1, "前天": -2, "大前天": -3,
}  # fmt: skip
_SHIFTS = {
    "this": 0,
    "next": 1,
    "last": -1,
    "这": 0,
    "本": 0,
    "下": 1,
    "下下": 2,
    "上": -1,
    "上上": -2,
}
_YEARS = {"今": 0, "明": 1, "去": -1}
_MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august", "september",
           "october", "november", "december"]  # fmt: skip
_HALF_A_YEAR = timedelta(183)


def _names(words: list[str]) -> str:
    """Each word, whole or shortened to three letters or more."""
    return "|".join(word[:size] for word in words for size in range(len(word), 2, -1))


_WEEKDAY = rf"(?P<weekday>{_names(WEEKDAYS)})\.?"
_MONTH = rf"(?P<month>{_names(_MONTHS)})\.?"
_DAY = r"(?:the )?(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4})"
_SHIFT = r"(?P<shift>this|next|last)"
_CHINESE_SHIFT = r"(?P<shift>这|本|下下?|上上?)个?"
_UNIT = r"(?P<count>\d{1,4}|a) ?(?P<unit>day|week|天|周|个?星期)s?"


def read_day(phrase: str, today: date) -> Readings:
    if (days := _NAMED.get(phrase.removeprefix("the "))) is not None:
        return {today + timedelta(days)}
    for pattern, read in _FORMS:
        if match := pattern.fullmatch(phrase):
            return read({name: part for name, part in match.groupdict().items() if part}, today)
    return None


def _index(word: str, words: list[str]) -> int:
    return next(index for index, whole in enumerate(words) if whole.startswith(word))


def _existing(*spellings: tuple[int, int, int]) -> set[date]:
    days = set()
    for spelling in spellings:
        with suppress(ValueError):
            days.add(date(*spelling))
    return days


def _calendar_day(parts: dict[str, str], today: date) -> set[date]:
    day = int(parts["day"])
    month = int(parts["month"]) if parts["month"].isdigit() else _index(parts["month"], _MONTHS) + 1
    if "year" in parts:
        year = today.year + _YEARS[parts["year"]] if parts["year"] in _YEARS else int(parts["year"])
        days = _existing((year, month, day))
    else:
        days = _without_year(month, day, today)
    if "weekday" in parts:
        return {found for found in days if found.weekday() == _index(parts["weekday"], WEEKDAYS)}
    return days


def _without_year(month: int, day: int, today: date) -> set[date]:
    """The next such date, and also the previous one if it is less than half a year ago."""
    days = _existing(*((today.year + shift, month, day) for shift in (-1, 0, 1)))
    near = {found for found in days if today - _HALF_A_YEAR < found < today}
    return near | set(sorted(found for found in days if found >= today)[:1])


def _either_order(parts: dict[str, str], today: date) -> set[date]:
    first, second = int(parts["first"]), int(parts["second"])
    if "year" not in parts:
        return _without_year(first, second, today) | _without_year(second, first, today)
    return _existing((int(parts["year"]), first, second), (int(parts["year"]), second, first))


def _day_of_near_month(parts: dict[str, str], today: date) -> set[date]:
    year, month = divmod(today.year * 12 + today.month - 1 + _SHIFTS[parts["shift"]], 12)
    return _existing((year, month + 1, int(parts["day"])))


def _day_of_week(parts: dict[str, str], today: date) -> set[date]:
    """Weeks begin on Monday."""
    days = _index(parts["weekday"], WEEKDAYS) - today.weekday()
    return {today + timedelta(days + 7 * _SHIFTS[parts.get("shift", "this")])}


def _loose_weekday(parts: dict[str, str], today: date) -> set[date]:
    """Reads "next Friday" both by the calendar week and counting from today, as people do."""
    ahead = (_index(parts["weekday"], WEEKDAYS) - today.weekday()) % 7
    counted = {"this": ahead, "next": ahead or 7, "last": ahead - 7}.get(parts.get("shift", ""))
    return _day_of_week(parts, today) | {
        today + timedelta((ahead or 7) if counted is None else counted)
    }


def _counted(parts: dict[str, str], today: date) -> set[date]:
    count = 1 if parts["count"] == "a" else int(parts["count"])
    days = count if parts["unit"] in ("day", "天") else 7 * count
    return {today + timedelta(-days if "back" in parts else days)}


_FORMS: list[tuple[re.Pattern[str], Callable[[dict[str, str], date], set[date]]]] = [
    (re.compile(pattern, re.ASCII), read)
    for pattern, read in [
        (rf"{_YEAR}(?P<mark>[-/. ])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)", _calendar_day),
        (r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)", _calendar_day),
        (rf"(?:{_WEEKDAY} )?{_MONTH} {_DAY}(?: {_YEAR})?", _calendar_day),
        (rf"(?:{_WEEKDAY} )?{_DAY}(?: of |[- ]){_MONTH}(?:[- ]{_YEAR})?", _calendar_day),
        (
            r"(?:(?P<year>\d{4}|[今明去])年)?(?P<month>\d\d?)月(?P<day>\d\d?)[日号]?"
            rf"(?:周{_WEEKDAY})?",
            _calendar_day,
        ),
        (rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark){_YEAR}", _either_order),
        (r"(?P<first>\d\d?)/(?P<second>\d\d?)", _either_order),
        (rf"{_CHINESE_SHIFT}月(?P<day>\d\d?)[日号]", _day_of_near_month),
        (rf"{_CHINESE_SHIFT}周{_WEEKDAY}", _day_of_week),
        (rf"{_WEEKDAY} (?:of )?{_SHIFT} week", _day_of_week),
        (rf"{_SHIFT} week (?:on )?{_WEEKDAY}", _day_of_week),
        (rf"(?:{_SHIFT} |周)?{_WEEKDAY}", _loose_weekday),
        (rf"in {_UNIT}", _counted),
        (rf"{_UNIT}(?: from (?:now|today)|[以之]?后|(?P<back> ago|[以之]?前))", _counted),
    ]
]
