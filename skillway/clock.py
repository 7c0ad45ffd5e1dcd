"""The clock is passed in, so that a simulation can run the real code on virtual time."""

import time
from typing import Protocol


class Clock(Protocol):
    def time(self) -> float:
        """Unix time."""

    def monotonic(self) -> float: ...


SYSTEM_CLOCK: Clock = time
