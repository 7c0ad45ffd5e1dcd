"""Repairs almost-JSON. Nothing is ever appended, so text that was cut off stays invalid."""

import re
from typing import Any

import msgspec

from skillway.contracts import json_text
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.limits import Limits

_MOST_REPAIRS = 100_000
_FENCE = re.compile(r"(`{1,4}+)(?:json5?|javascript|js|python)?(.*)\1", re.DOTALL | re.IGNORECASE)
# Every alternative is possessive, and a string may run to the end, so the scan is linear.
_PIECE = re.compile(
    r"""
      (?P<sound>(?:"(?:[^"\\\x00-\x1f]++|\\.)*+" | [\[{]\s*+, | ,(?!\s*+[\]}]) | [^"',TFN])++)
    | (?P<double>"(?:[^"\\]++|\\.)*+"?)
    | '(?P<single>(?:[^'\\]++|\\.)*+)(?P<closed>'?)
    | True | False | None | ,
    """,
    re.DOTALL | re.VERBOSE,
)
_WORDS = {"True": "true", "False": "false", "None": "null", ",": ""}
_ESCAPED_BREAKS = str.maketrans({"\n": r"\n", "\r": r"\r", "\t": r"\t"})


def read_object(text: str, limits: Limits) -> tuple[dict[str, Any], str]:
    """The parsed object and its strict JSON, which is the same text if it needed no repair."""
    try:
        return json_text.parse_arguments(text, limits), text
    except UnicodeError:
        message = "The arguments hold half of a surrogate pair. Send valid Unicode."
        raise Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, message) from None
    except Refusal as refusal:
        if refusal.failure.code is Code.TOO_LARGE:
            raise
    text = repaired(_unwrapped(text))
    return json_text.parse_arguments(text, limits), text


def repaired(text: str) -> str:
    """With JSON's quotes and words in place of Python's, and no trailing commas."""
    if '"' not in text and "\\" not in text:
        # Every single quote must be a string delimiter, so replace them all at once.
        text = text.replace("'", '"')
    return _PIECE.sub(_repaired, text, count=_MOST_REPAIRS)


def _unwrapped(text: str) -> str:
    text = text.removeprefix("\ufeff").strip()
    if fenced := _FENCE.fullmatch(text):
        text = fenced[2].strip()
    if text.startswith('"'):
        try:
            text = msgspec.json.decode(text, type=str).strip()
        except msgspec.DecodeError:
            return text
    return "{}" if text in ("", "null", "None") else text


def _repaired(piece: re.Match[str]) -> str:
    if piece["sound"]:
        return piece[0]
    if piece["double"]:
        return piece[0].translate(_ESCAPED_BREAKS)
    if piece["single"] is not None:
        parts = piece["single"].split("\\\\")
        parts = [part.replace("\\'", "'").replace('\\"', '"').replace('"', '\\"') for part in parts]
        body = "\\\\".join(parts).translate(_ESCAPED_BREAKS)
        return f'"{body}"' if piece["closed"] else f'"{body}'
    return _WORDS[piece[0]]
