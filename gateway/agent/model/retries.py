"""When a request to the model server is sent again. The rules are those of OpenAI's clients."""

import contextlib
import random
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

_FIRST_SECONDS = 0.5
_LONGEST_SECONDS = 8
_LONGEST_ASKED_SECONDS = 120


def backoff(retries: int) -> float:
    """The seconds to wait after that many retries, with jitter."""
    return min(_FIRST_SECONDS * 2.0 ** min(retries, 10), _LONGEST_SECONDS) * random.uniform(0.75, 1)


def wait_after(status: int, headers: Mapping[str, str], retries: int) -> float | None:
    """The seconds to wait after an error's status, or None if the error is final."""
    asked, advice = _asked_seconds(headers), headers.get("x-should-retry")
    transient = advice == "true" or status in (408, 409, 429) or status >= 500
    if advice == "false" or not transient or asked > _LONGEST_ASKED_SECONDS:
        return None
    return asked if asked > 0 else backoff(retries)


def _asked_seconds(headers: Mapping[str, str]) -> float:
    with contextlib.suppress(ValueError):
        return float(headers.get("retry-after-ms", "")) / 1000
    after = headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        return float(after)
    with contextlib.suppress(ValueError, OverflowError):
        return parsedate_to_datetime(after).timestamp() - time.time()
    return 0
