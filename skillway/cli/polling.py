"""Asks a gateway again and again, through restarts of that gateway."""

import sys
import time
from typing import Any

from skillway.cli.api import Api, ApiError
from skillway.contracts.errors import SkillwayError
from skillway.terminal import printable

POLL_SECONDS = 0.5
_PASSING_CODES = ("unavailable", "overloaded", "rate_limited")
# A replica may not know yet what another one has just done.
_LAG_SECONDS = 5


def get_patiently(api: Api, path: str, timeout: float) -> Any:
    began, told = time.monotonic(), False
    while True:
        try:
            return api.get(path)
        except SkillwayError as error:
            code = error.code if isinstance(error, ApiError) else "unavailable"
            waited = time.monotonic() - began
            behind = code == "not_found" and waited < _LAG_SECONDS
            if not (behind or code in _PASSING_CODES) or waited > timeout:
                raise
            if not (told or behind):
                print(printable(f"{error} Trying again."), file=sys.stderr)
                told = True
        time.sleep(POLL_SECONDS)
