"""Cuts a result down to a number of tokens. JSON keeps its shape and says what was left out."""

from itertools import islice
from typing import Any

import msgspec

from skillway.contracts.gc_pause import collector_paused
from skillway.contracts.json_text import encode

# An estimate, since models differ. It suits JSON and Chinese, and overcounts English tokens.
BYTES_PER_TOKEN = 3
# When lists are cut to N items, strings are cut to N times this many bytes.
_BYTES_PER_ITEM = 8
_FEWEST_BYTES = 200
# An object keeps at least this many fields, so that ordinary records stay whole.
_FEWEST_FIELDS = 32
_loads_exactly = msgspec.json.Decoder(float_hook=msgspec.Raw).decode


def shortened(result: str, most_tokens: int) -> str:
    most_bytes = most_tokens * BYTES_PER_TOKEN
    if len(result) <= most_bytes and len(result.encode()) <= most_bytes:
        return result
    try:
        with collector_paused():
            text = _widest_that_fits(_loads_exactly(result), most_bytes)
    except (ValueError, RecursionError):
        text = None
    return text or clipped(result, most_bytes - 40)


def clipped(text: str, most_bytes: int) -> str:
    start = text[:most_bytes].encode()[:most_bytes].decode(errors="ignore")
    return text if start == text else f"{start}[{len(text) - len(start)} more characters left out]"


def _widest_that_fits(data: Any, most_bytes: int) -> str | None:
    width = too_wide = most_bytes
    while width := width * 2 // 3:
        if width >= too_wide:
            continue
        attempt = _Narrowing(width, most_bytes)
        try:
            text = encode(attempt.narrowed(data))
        except OverflowError:
            too_wide = attempt.used
            continue
        if len(text) <= most_bytes:
            return text.decode()
    return None


class _Narrowing:
    """One attempt to fit a value, in which each list keeps at most `width` items.

    It raises `OverflowError` as soon as the value cannot fit. Every width from `used` up would then
    overflow in the same way, so the next attempt can start below `used`.
    """

    def __init__(self, width: int, most_bytes: int) -> None:
        self._width = width
        self._room = most_bytes
        self.used = 0

    def narrowed(self, value: Any, key: str = "") -> Any:
        # Count the least that any value takes: one byte, a comma, and its key in quotes.
        self._room -= len(key) + 4 if key else 2
        if isinstance(value, str):
            value = self._string(value)
        if self._room < 0:
            raise OverflowError
        if isinstance(value, list):
            return self._list(value)
        return self._map(value) if isinstance(value, dict) else value

    def _string(self, text: str) -> str:
        # A character takes at most four bytes.
        if len(text) * 4 > _FEWEST_BYTES:
            most = max(_BYTES_PER_ITEM * self._width, _FEWEST_BYTES)
            size = len(text[: most + 1].encode())
            if size > _FEWEST_BYTES:
                self.used = max(self.used, min(size // _BYTES_PER_ITEM + 1, self._width))
            text = clipped(text, most)
        self._room -= len(text)
        return text

    def _list(self, items: list[Any]) -> list[Any]:
        kept = []
        for count, item in enumerate(islice(items, self._width), 1):
            if count > self.used:
                self.used = count
            kept.append(self.narrowed(item))
        if left_out := len(items) - len(kept):
            kept.append(f"[{left_out} more items left out]")
        return kept

    def _map(self, fields: dict[str, Any]) -> dict[str, Any]:
        kept = {}
        most = max(self._width, _FEWEST_FIELDS)
        for count, (key, value) in enumerate(islice(fields.items(), most), 1):
            if count > _FEWEST_FIELDS and count > self.used:
                self.used = count
            kept[key] = self.narrowed(value, key)
        if left_out := len(fields) - len(kept):
            kept["..."] = f"[{left_out} more left out]"
        return kept
