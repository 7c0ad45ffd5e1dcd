"""Ends the process at a set time, whatever its event loop and its threads are doing."""

import logging
import math
import os
import signal
import threading
import time
from typing import NoReturn

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
# The thread goes first, since it can say why.
_ALARM_DELAY_SECONDS = 1


class ExitTimer:
    """Its thread is never stopped, since Python's own exit is among the things that may hang."""

    def __init__(self) -> None:
        self._due = math.inf, ""
        threading.Thread(target=self._wait, name="exit-timer", daemon=True).start()

    def set(self, at: float, reason: str) -> None:
        """Replaces the earlier time, by `time.monotonic`. Safe in a signal handler."""
        self._due = at, reason
        # Code that keeps the GIL stops the thread, and then the kernel's alarm ends the process.
        # A skill that handles SIGALRM itself keeps the alarm for its own use.
        if signal.getsignal(signal.SIGALRM) is signal.SIG_DFL:
            signal.alarm(math.ceil(max(at - time.monotonic(), 0)) + _ALARM_DELAY_SECONDS)

    def _wait(self) -> None:
        while time.monotonic() < self._due[0]:
            time.sleep(_TICK_SECONDS)
        exit_now(self._due[1])


def exit_now(reason: str) -> NoReturn:
    """Unlike `sys.exit`, this waits for no thread."""
    log.error("Exiting: %s", reason)
    os._exit(1)
