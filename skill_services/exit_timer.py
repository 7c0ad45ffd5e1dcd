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
# The alarm fires after the thread's deadline, since only the thread can log the reason.
_ALARM_DELAY_SECONDS = 1


class ExitTimer:
    """Exits at a deadline. Its thread is never stopped, since Python's own exit may hang too."""

    def __init__(self) -> None:
        self._due = math.inf, ""
        threading.Thread(target=self._wait, name="exit-timer", daemon=True).start()

    def set(self, at: float, reason: str) -> None:
        """Sets or replaces the deadline, on `time.monotonic`. Safe in a signal handler."""
        self._due = at, reason
        # Code that holds the GIL stops the thread, so the kernel's alarm is the fallback. It is not
        # set if a skill handles SIGALRM itself.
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
