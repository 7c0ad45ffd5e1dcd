"""Relaxes some formats and patterns, so that the values that Python writes fit them."""

import re
from collections.abc import Callable

import jsonschema_rs

_is_time_with_offset = jsonschema_rs.validator_for(
    {"format": "time"}, validate_formats=True
).is_valid
# ISO 8601. The standard format lacks its sign and fractions, and cannot skip a unit: "PT1H5S".
_DURATION = re.compile(
    r"[-+]?P(?!$)(#Y)?(#M)?(#W)?(#D)?(T(?!$)(#H)?(#M)?(#S)?)?".replace("#", r"\d++(?:\.\d++)?"),
    re.ASCII,
)
# pydantic 2.12 and 2.13 give a Decimal a pattern with this prefix. Other releases give it none.
_DECIMAL_START = r"^(?!^[-+.]*$)[+-]?0*"
_WITH_EXPONENT = r"|^[+-]?\d+(\.\d*)?[eE][+-]?\d+$"


def wider_formats(dialect: str) -> dict[str, Callable[[str], bool]]:
    """The relaxed checks for a `$schema`. A format that its draft lacks stays unchecked."""
    if "draft-04" in dialect or "draft-06" in dialect:
        return {}
    if "draft-07" in dialect:
        return {"time": _is_time}
    return {"time": _is_time, "duration": _is_duration}


def is_decimal_pattern(pattern: str) -> bool:
    return pattern.startswith(_DECIMAL_START)


def wider_pattern(pattern: str) -> str:
    """pydantic's pattern for a Decimal refuses "1E-7", which pydantic itself reads and writes."""
    return pattern + _WITH_EXPONENT if is_decimal_pattern(pattern) else pattern


def _is_time(text: str) -> bool:
    """A time of day seldom has the offset that the standard demands."""
    return _is_time_with_offset(text) or _is_time_with_offset(f"{text}Z")


def _is_duration(text: str) -> bool:
    return _DURATION.fullmatch(text) is not None
