"""Keeps a user's access token out of errors and out of the log.

Any logger may be handed a token: a skill's own, or a library's that quotes a reply. So the mask
travels with the call in a context variable, and is applied where `logging` makes its records,
before any handler sees them. A process that never gets a token leaves `logging` as it is.
"""

import logging
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from skillway.contracts.errors import Failure
from skillway.contracts.scrubbing import MASK

# Masking a shorter value would spoil ordinary text.
_SHORTEST_TOKEN = 8
_MOST_SPELLINGS = 64

_current: ContextVar["TokenMask | None"] = ContextVar("token_mask", default=None)


class TokenMask:
    """Masks the most recently added tokens, both plain and escaped for JSON or a URL."""

    def __init__(self, token: str | None = None) -> None:
        self._spellings: deque[str] = deque(maxlen=_MOST_SPELLINGS)
        if token:
            self.add(token)

    def add(self, token: str) -> None:
        if len(token) >= _SHORTEST_TOKEN and token not in self._spellings:
            self._spellings.extend(_spellings(token))

    def text(self, text: str) -> str:
        # Iterate over a copy, since a skill's thread may log while a token is being added.
        for spelling in tuple(self._spellings):
            text = text.replace(spelling, MASK)
        return text

    def document(self, value: Any) -> Any:
        """A JSON value, with its texts and keys masked."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Mapping):
            return {self.document(key): self.document(child) for key, child in value.items()}
        if isinstance(value, list | tuple):
            return [self.document(child) for child in value]
        return value

    def failure(self, failure: Failure) -> Failure:
        message, details = self.text(failure.message), self.document(failure.details)
        return replace(failure, message=message, details=details)

    @contextmanager
    def on_logs(self) -> Iterator[None]:
        """Masks what is logged in this block, and in the tasks and threads that inherit from it."""
        if not isinstance(factory := logging.getLogRecordFactory(), _MaskedRecords):
            logging.setLogRecordFactory(_MaskedRecords(factory))
        previous = _current.set(self)
        try:
            yield
        finally:
            _current.reset(previous)


class _MaskedRecords:
    def __init__(self, make: Callable[..., logging.LogRecord]) -> None:
        self._make = make

    def __call__(self, *arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = self._make(*arguments, **keywords)
        if mask := _current.get():
            _mask_record(record, mask)
        return record


def _mask_record(record: logging.LogRecord, mask: TokenMask) -> None:
    """Masks the record in place. A record without a token keeps its arguments and exception."""
    try:
        message = record.getMessage()
    except Exception:
        # Logging reports a bad format string by printing the arguments, so check those too.
        message = f"{record.msg!r} % {record.args!r}"
    if (masked := mask.text(message)) != message:
        record.msg, record.args = masked, None
    if record.exc_info:
        text = "".join(traceback.format_exception(*record.exc_info)).rstrip()
        if (masked := mask.text(text)) != text:
            record.exc_info, record.exc_text = None, masked


def _spellings(token: str) -> set[str]:
    """Of a bearer token's characters (RFC 6750), encoders escape only `/`, `+` and `=`."""
    return {
        token,
        quote(token),
        quote(token, safe=""),
        token.replace("/", r"\/"),
        token.replace("+", r"\u002B"),
        token.replace("=", r"\u003d"),
    }
