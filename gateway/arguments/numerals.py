"""Normalises the spelling of a date: lower case, ASCII digits, single spaces."""

import re
import unicodedata

_DIGITS = str.maketrans("零〇一二两三四五六七八九", "001223456789")
_TRADITIONAL = str.maketrans("後點時週禮號兩個這鐘", "后点时周礼号两个这钟")
_WEEKDAY = re.compile(r"(?:周|星期|礼拜)([一二三四五六日天])")
_NUMERAL = re.compile(r"([一二三四五六七八九])?十([一二三四五六七八九])?")
_COUNTS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven",
           "twelve"]  # fmt: skip
_COUNT = re.compile(rf"\b(?:{'|'.join(_COUNTS)})\b")
WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


def normalised(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).lower().translate(_TRADITIONAL)
    # "两三天" is two or three days, not 23.
    text = re.sub("[一二两三四五六七八九]{2}(?=[天周个小分])", "?", text)
    # Weekdays go first, or the "五" of "周五十点" would join the hour.
    text = _WEEKDAY.sub(
        lambda day: f"周 {WEEKDAYS[min('一二三四五六日天'.index(day[1]), 6)]} ", text
    )
    text = _NUMERAL.sub(lambda tens: (tens[1] or "1") + (tens[2] or "0"), text).translate(_DIGITS)
    text = _COUNT.sub(lambda word: str(_COUNTS.index(word[0]) + 1), text)
    text = re.sub(r"([ap])\.m\b\.?", r"\1m", text)
    text = " ".join(text.replace(",", " ").split()).rstrip(".。")
    return re.sub(r" (?=[\u4e00-\u9fff])|(?<=[\u4e00-\u9fff]) ", "", text)
