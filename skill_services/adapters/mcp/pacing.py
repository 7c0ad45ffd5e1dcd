"""How long to wait before asking an MCP server again. No I/O."""

import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from random import Random

POLL_SECONDS = 5.0

_LONGEST_INTERVAL_SECONDS = 300
_LONGEST_RETRY_AFTER_SECONDS = 3600
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.2, 10


class Pacing:
    """Gives the pause before the next request, with jitter so that replicas spread out."""

    def __init__(self, random: Random, poll_seconds: float = POLL_SECONDS) -> None:
        # The least time between listings, however many notices and failed calls ask for one.
        self.gap = poll_seconds / 5
        self._random = random
        self._poll_seconds = self._interval = poll_seconds
        self._retry = _FIRST_RETRY_SECONDS

    def after_answer(self) -> float:
        """Speeds up again only slowly, or every second listing would hit the rate limit."""
        self._interval = max(self._poll_seconds, self._interval * 0.75)
        return self._interval * self._random.uniform(0.8, 1)

    def after_rate_limit(self, asked: float) -> float:
        self._interval = min(self._interval * 2, _LONGEST_INTERVAL_SECONDS)
        return max(self._interval, asked) * self._random.uniform(1, 1.2)

    def after_fault(self, asked: float = 0) -> float:
        pause, self._retry = self._retry, min(self._retry * 2, _LONGEST_RETRY_SECONDS)
        return max(pause * self._random.uniform(0.5, 1), asked * self._random.uniform(1, 1.2))

    def forget_faults(self) -> None:
        self._retry = _FIRST_RETRY_SECONDS


def retry_after(headers: Mapping[str, str], now: float) -> float:
    """The seconds in a reply's Retry-After, which is a number or a date, or 0 if it has none."""
    text, seconds = headers.get("retry-after", ""), 0.0
    try:
        seconds = float(text)
    except ValueError:
        if (until := _time_of(text)) is not None:
            # The server's clock may differ from ours.
            seconds = until - (_time_of(headers.get("date", "")) or now)
    return 0 if math.isnan(seconds) else min(max(seconds, 0), _LONGEST_RETRY_AFTER_SECONDS)


def _time_of(date: str) -> float | None:
    with suppress(ValueError, OverflowError):
        parsed = parsedate_to_datetime(date)
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
    return None
