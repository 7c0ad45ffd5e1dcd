"""Compares the rules that need no subschema: ranges, lengths, patterns and formats."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from skillway.contracts.compatibility.findings import shown
from skillway.contracts.compatibility.gaps import Gap, limited, undecided
from skillway.contracts.compatibility.graph import Node
from skillway.contracts.compatibility.shapes import Shape
from skillway.contracts.formats import is_decimal_pattern

_SIZES = {
    "string": ("Length", "characters"),
    "array": ("Items", "items"),
    "object": ("Properties", "fields"),
}
# Each row has a keyword, the sign that makes it a lower bound, whether it is exclusive, and its
# wording in a message.
_RANGES = (
    ("minimum", 1, False, "at least"),
    ("exclusiveMinimum", 1, True, "above"),
    ("maximum", -1, False, "at most"),
    ("exclusiveMaximum", -1, True, "below"),
)
_MOST_LISTED = 1000


def bound_gaps(shape: Shape, wide: Node, *, is_output: bool) -> Iterator[Gap]:
    if shape.kind in _SIZES:
        yield from _size_gaps(shape, wide.rules)
    else:
        yield from _number_gaps(shape, wide.rules)
    if shape.kind == "string":
        yield from _text_gaps(shape, wide.rules, is_output)
    if shape.kind == "array" and wide.rules.get("uniqueItems"):
        unique = any(shape.rules("uniqueItems")) or shape.most_items < 2
        yield from () if unique else [limited("uniqueItems", "have unique items")]


def is_whole(shape: Shape) -> bool:
    steps = map(_exact, shape.rules("multipleOf"))
    return shape.kind == "integer" or any(step.denominator == 1 for step in steps)


def integers_in(shape: Shape) -> list[int] | None:
    """Every value of a short range of integers, or None for any other shape."""
    low, high = _tightest(shape, 1), _tightest(shape, -1)
    if shape.kind != "integer" or not low or not high or -high[0] - low[0] > _MOST_LISTED:
        return None
    values = range(int(low[0]), int(-high[0]) + 1)
    return [value for value in values if all(node.admits(value) for node in shape.nodes)]


def _size_gaps(shape: Shape, rules: dict[str, Any]) -> Iterator[Gap]:
    suffix, unit = _SIZES[shape.kind]
    least = max(shape.rules(f"min{suffix}"), default=0)
    most = min(shape.rules(f"max{suffix}"), default=math.inf)
    if shape.kind == "array":
        most = shape.most_items
    elif shape.kind == "object":
        least = max(least, len(shape.required))
        most = most if shape.open_ended else min(most, len(shape.declared))
    if least < (limit := rules.get(f"min{suffix}", 0)):
        yield limited(f"min{suffix}", f"have at least {limit} {unit}")
    if most > (limit := rules.get(f"max{suffix}", math.inf)):
        yield limited(f"max{suffix}", f"have at most {limit} {unit}")


def _number_gaps(shape: Shape, rules: dict[str, Any]) -> Iterator[Gap]:
    for keyword, sign, exclusive, words in _RANGES:
        if keyword in rules:
            held = _tightest(shape, sign)
            if held is None or held < (sign * _exact(rules[keyword]), exclusive):
                yield limited(keyword, f"be {words} {rules[keyword]}")
    if "multipleOf" in rules:
        steps = shape.rules("multipleOf") + ([1] if shape.kind == "integer" else [])
        if not any(_exact(step) % _exact(rules["multipleOf"]) == 0 for step in steps):
            yield limited("multipleOf", f"be a multiple of {rules['multipleOf']}")


def _text_gaps(shape: Shape, rules: dict[str, Any], is_output: bool) -> Iterator[Gap]:
    if "format" in rules and rules["format"] not in shape.rules("format"):
        yield limited("format", f"have the format {shown(rules['format'])}")
    if "pattern" in rules and rules["pattern"] not in shape.rules("pattern"):
        if shape.rules("pattern"):
            yield undecided("pattern", "its pattern changed")
        elif not (is_decimal_pattern(rules["pattern"]) and _may_be_decimal(shape, is_output)):
            yield limited("pattern", f"match {shown(rules['pattern'])}")


def _may_be_decimal(shape: Shape, is_output: bool) -> bool:
    """Whether the shape may be a Decimal from a release of pydantic that gives it no pattern."""
    beside_number = any(part.rules.get("type") == ["number"] for part in shape.parts("anyOf"))
    return not shape.rules("format") and (is_output or beside_number)


def _tightest(shape: Shape, side: int) -> tuple[Fraction, bool] | None:
    """The tightest lower bound (side 1) or negated upper bound (-1), and if it is exclusive."""
    found = [
        (sign * _exact(limit), exclusive)
        for keyword, sign, exclusive, _ in _RANGES
        if sign == side
        for limit in shape.rules(keyword)
    ]
    if not found:
        return None
    limit, exclusive = max(found)
    if is_whole(shape):
        return Fraction(math.floor(limit) + 1 if exclusive else math.ceil(limit)), False
    return limit, exclusive


def _exact(number: float) -> Fraction:
    return Fraction(str(number))
