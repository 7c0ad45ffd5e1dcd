"""What commands and long-lived processes share when they write to a terminal or a log."""

import re
from enum import StrEnum

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def printable(text: object) -> str:
    """Escapes the control characters with which a text could take over a terminal."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", str(text))
