"""Checks of a rollout's options, which the config file and the HTTP API share.

Each check returns the value, or raises `ValueError` with a message that says what to write.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

_DAY = 24 * 3600
_MOST_STEPS = 20
_LONGEST_SOAK = 30 * _DAY
_LONGEST_WITHIN = 90 * _DAY
_MOST_REPLAYED = 10_000
_LONGEST_TEXT = 512
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": _DAY}
_DURATION = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,12})?)([smhd])")
_WHO = re.compile(r"(role|user|caller):\S(.*\S)?")
# An optional skill name in front limits the path to that skill.
_PATH = re.compile(r"([\w-]+ )?(output|error)(\.[^.\[\]]+|\[\])*")


def parse_duration(text: str) -> float:
    """Seconds, from text such as `7d`."""
    if not (match := _DURATION.fullmatch(text.strip())):
        raise ValueError(
            f"{text[:40]!r} is not a duration. Write a number and s, m, h or d, such as 7d."
        )
    return float(match[1]) * _UNITS[match[2]]


def checked_steps(steps: Sequence[float]) -> tuple[float, ...]:
    """Adds the last step, 100, if it was left out."""
    whole = tuple(steps) if 100 in steps else (*steps, 100.0)
    rising = all(low < high for low, high in pairwise((0, *whole)))
    if not rising or whole[-1] != 100 or not 2 <= len(whole) <= _MOST_STEPS:
        raise ValueError(
            f"Steps are 2 to {_MOST_STEPS} rising percentages that end at 100, such as "
            "5,25,50,100. To move all calls at once, use split."
        )
    return whole


def checked_soak(seconds: float) -> float:
    if not 0 <= seconds <= _LONGEST_SOAK:
        raise ValueError(f"The soak time is 0 to {_LONGEST_SOAK:,} seconds.")
    return seconds


def checked_within(seconds: float) -> float:
    if not 0 < seconds <= _LONGEST_WITHIN:
        raise ValueError(
            f"The time to decide within is above 0 and at most {_LONGEST_WITHIN // _DAY} days, "
            "such as 7d."
        )
    return seconds


def checked_replay(calls: int) -> int:
    if not 1 <= calls <= _MOST_REPLAYED:
        raise ValueError(
            f"A replay takes 1 to {_MOST_REPLAYED:,} calls of each skill, such as 200."
        )
    return calls


def checked_who(text: str) -> str:
    if not _fits(_WHO, text):
        raise ValueError(
            f"{text[:80]!r} does not say who goes first. Write role:NAME, user:ID or caller:NAME."
        )
    return text


def checked_path(text: str) -> str:
    if not _fits(_PATH, text):
        raise ValueError(
            f"{text[:80]!r} is not a field of an answer. Write one such as output.total, "
            "output.days[].high, output or error."
        )
    return text


def _fits(form: re.Pattern[str], text: str) -> bool:
    return len(text) <= _LONGEST_TEXT and text.isprintable() and form.fullmatch(text) is not None
