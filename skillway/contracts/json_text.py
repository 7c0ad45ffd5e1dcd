"""JSON as text. msgspec keeps every digit of an integer, which protobuf's Struct would not."""

import gc
from decimal import Decimal
from typing import Any

import msgspec

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.gc_pause import collector_paused
from skillway.contracts.limits import Limits

_encoder = msgspec.json.Encoder(decimal_format="number")
_canonical_encoder = msgspec.json.Encoder(decimal_format="number", order="sorted")
encode = _encoder.encode
loads = msgspec.json.Decoder().decode
# Keeps the digits of fractions too, for values that will be written again.
loads_exactly = msgspec.json.Decoder(float_hook=Decimal).decode
# JSON text that `dumps` writes as it is.
Raw = msgspec.Raw
_FEW_VALUES = 20_000
_MANY_QUOTES = 400_000


def dumps(value: Any) -> str:
    return _encoder.encode(value).decode()


def canonical(value: Any) -> bytes:
    """The same bytes for equal values, whatever the order of their keys."""
    return _canonical_encoder.encode(value)


def legible(line: str) -> str:
    """Escapes invisible and reordering characters, so that an approver sees the true text."""
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() else f"\\u{ord(c):04x}" for c in line)


def longer_than(text: str, limit_bytes: int) -> bool:
    # A character takes at most four bytes, so most texts need not be encoded to be measured.
    return len(text) * 4 > limit_bytes and len(text.encode(errors="replace")) > limit_bytes


def has_more_values(value: Any, most: int) -> bool:
    waiting = [value]
    while waiting and most >= 0:
        parent = waiting.pop()
        if isinstance(parent, dict | list):
            most -= len(parent)
            waiting.extend(parent.values() if isinstance(parent, dict) else parent)
    return most < 0


def count_values(text: bytes | bytearray) -> int:
    """About how many values a JSON text holds, without parsing it. It may count too many."""
    rough = _separators(text)
    if rough < _FEW_VALUES:
        return rough
    # Discount separators inside strings. Splitting is quick unless there are very many strings.
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > _MANY_QUOTES:
        return rough
    return _separators(b"".join(unescaped.split(b'"')[::2]))


def _separators(text: bytes | bytearray) -> int:
    return text.count(b",") + text.count(b"{") + text.count(b"[")


def check_size(arguments_json: str, limits: Limits) -> None:
    if longer_than(arguments_json, limits.arguments_bytes):
        raise Refusal(
            Code.TOO_LARGE,
            Stage.PARSE,
            f"The arguments are larger than the limit of {limits.arguments_bytes:,} bytes "
            "(limits.arguments_bytes). Send less, or a reference to the data.",
        )


def parse_arguments(text: str, limits: Limits) -> dict[str, Any]:
    """Read arguments strictly: one JSON object, within the limits."""
    check_size(text, limits)
    try:
        value = loads(text) if len(text) < _FEW_VALUES else _loads_large(text)
    except RecursionError:
        raise _too_deep(limits) from None
    except ValueError as error:
        raise Refusal(
            Code.INVALID_ARGUMENTS,
            Stage.PARSE,
            f"The arguments are not valid JSON ({error}). Send one complete JSON object.",
        ) from None
    if not isinstance(value, dict):
        raise Refusal(
            Code.INVALID_ARGUMENTS,
            Stage.PARSE,
            'The arguments must be a JSON object, such as {"name": "value"}.',
        )
    most = limits.arguments_depth
    if text.count("{") + text.count("[") > most and _deeper_than(value, most):
        raise _too_deep(limits)
    return value


def _loads_large(text: str) -> Any:
    with collector_paused():
        return loads(text)


def _deeper_than(value: dict[str, Any], most: int) -> bool:
    level: list[Any] = [value]
    for _ in range(most):
        # `get_referents` gives the items of each list and the values of each dict, at C speed.
        level = gc.get_referents(*level)
        if not level:
            break
    return any(isinstance(child, dict | list) for child in level)


def _too_deep(limits: Limits) -> Refusal:
    return Refusal(
        Code.TOO_LARGE,
        Stage.PARSE,
        f"The arguments nest deeper than the limit of {limits.arguments_depth} levels "
        "(limits.arguments_depth). Send a flatter object.",
    )
