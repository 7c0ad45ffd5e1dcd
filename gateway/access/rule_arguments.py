"""A call's arguments as its skill will understand them, which is how rules must see them.

A field that is left out has its default. Where a field takes a number or a text, as a `Decimal`
does, a text that spells a number becomes that number. A number gets its field's type however it is
written, so that CEL does not use integer division for 599 and float division for 599.5.
"""

import contextlib
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from skillway.contracts.shapes import Shape

# The default of a field whose branches disagree. CEL cannot convert this object, so a rule that
# reads the field fails, and denies the call.
_UNKNOWN_DEFAULT = object()

# The shapes whose defaults are being filled in around a value. This stops endless recursion.
_Filling = tuple[Shape, ...]


def readings(
    shape: Shape, arguments: Mapping[str, Any], fields: frozenset[str] | None
) -> list[dict[str, Any]]:
    """The given fields, or all, as rules see them.

    If a text such as "007" became an integer, a second reading follows that keeps it as text.
    """
    converted: list[str] = []
    found = [_object(shape, arguments, converted, (), fields)]
    if converted:
        found.append(_object(shape, arguments, None, (), fields))
    return found


def _value(shape: Shape, value: Any, converted: list[str] | None, filling: _Filling) -> Any:
    kind = type(value)
    if kind is dict and shape.branches:
        return _object(shape, value, converted, filling, None)
    if kind is list and shape.branches:
        return [_value(shape.item(n), item, converted, filling) for n, item in enumerate(value)]
    if "number" in shape.types:
        return _number(value, None) if kind is int or kind is str else value
    if "integer" in shape.types and (kind is float or (kind is str and converted is not None)):
        return _number(value, converted if kind is str else [])
    return value


def _number(value: str | float, integers: list[str] | None) -> str | float:
    """Converts to a float or, if `integers` is given, to an integer where whole, noted there."""
    with contextlib.suppress(ArithmeticError):
        if (number := Decimal(value)).is_finite():
            if integers is None:
                return float(number)
            integers.append(str(value))
            whole = number.copy_abs() < 2**63 and number == number.to_integral_value()
            return int(number) if whole else float(number)
    return value


def _object(
    shape: Shape,
    value: Mapping[str, Any],
    converted: list[str] | None,
    filling: _Filling,
    fields: frozenset[str] | None,
) -> dict[str, Any]:
    shape, read = shape.narrowed(value), {}
    for name in [*value, *(shape.defaults.keys() - value.keys())] if fields is None else fields:
        field = shape.field(name)
        if name in value:
            read[name] = _value(field, value[name], converted, filling)
        elif name in shape.defaults and field not in filling:
            first, *others = shape.defaults[name]
            default = first if all(other == first for other in others) else _UNKNOWN_DEFAULT
            read[name] = _value(field, default, converted, (*filling, field))
    return read
