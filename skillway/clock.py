"""The clock is passed in, so that a simulation can run the real code on virtual time."""

import time
from typing import Protocol


class Clock(Protocol):
    """A source of wall-clock and monotonic time. The `time` module is one."""

    def time(self) -> float:
        """Unix time."""

    def monotonic(self) -> float: ...


SYSTEM_CLOCK: Clock = time
