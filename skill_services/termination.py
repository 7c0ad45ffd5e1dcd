"""Makes sure that a skill process ends: after it was told to, and when it stays stuck.

A process that stays stuck ends by itself because Compose and systemd restart only what has exited,
and because Python never sees a signal during some C calls.
"""

import asyncio
import logging
import math
import os
import signal
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from types import FrameType

from skillway.contracts.contract import Contract
from skillway.contracts.limits import COMPENSATION_SECONDS
from skillway.running import stopping_signals
from skillway.skill_services.exit_timer import ExitTimer
from skillway.skill_services.runner import Runner
from skillway.tasks import Tasks

log = logging.getLogger(__name__)

STUCK_SECONDS = 60
_HEARTBEAT_SECONDS = 0.5
# Added to the longest call's time, as the limits on a blocked loop and on a whole drain.
_BLOCKED_MARGIN_SECONDS = 5
_DRAIN_MARGIN_SECONDS = 30


class _ExitDeadlines:
    def __init__(self, runners: Sequence[Runner], stop: asyncio.Event) -> None:
        self._runners = runners
        self._stop = stop
        self._timer = ExitTimer()
        self._longest_call = max(_longest_call(runner.contract) for runner in runners)
        self._heartbeat_at = self._last_unstuck_at = time.monotonic()
        self._stopped_at = math.inf

    async def heartbeat(self) -> None:
        now = self._heartbeat_at = time.monotonic()
        if not any((s := runner.stuck()) and s.in_this_process for runner in self._runners):
            self._last_unstuck_at = now
        elif now - self._last_unstuck_at > STUCK_SECONDS and not self._stop.is_set():
            log.error("Stopping, to be restarted: a skill has been stuck for %d s", STUCK_SECONDS)
            self._stop.set()
        if self._stop.is_set():
            self._stopped_at = min(self._stopped_at, now)
        self._set_timer()

    def on_signal(self, number: int, _: FrameType | None) -> None:
        """Python runs this even while a handler blocks the loop. The loop gets the signal too."""
        if number == signal.SIGINT and self._stopped_at < math.inf:
            os._exit(130)
        self._stopped_at = min(self._stopped_at, time.monotonic())
        self._set_timer()

    def end_heartbeats(self) -> None:
        """Leaves only the drain's deadline, since closing a lifespan may block the loop."""
        self._heartbeat_at, self._stopped_at = math.inf, min(self._stopped_at, time.monotonic())
        self._set_timer()

    def _set_timer(self) -> None:
        blocked = self._longest_call + _BLOCKED_MARGIN_SECONDS
        if self._stopped_at == math.inf:
            blocked = max(blocked, STUCK_SECONDS)
        drain = self._longest_call + _DRAIN_MARGIN_SECONDS
        at, reason = min(
            (
                self._heartbeat_at + blocked,
                f"the event loop has been blocked for over {blocked:g} s.",
            ),
            (
                self._stopped_at + drain,
                f"a handler, thread or lifespan did not end in {drain:g} s.",
            ),
        )
        self._timer.set(at, reason)


@asynccontextmanager
async def bounded_exit(runners: Sequence[Runner], stop: asyncio.Event) -> AsyncIterator[None]:
    """Wraps the serving, and forces the process to exit if it hangs during or after that."""
    deadlines = _ExitDeadlines(runners, stop)
    for number in stopping_signals():
        signal.signal(number, deadlines.on_signal)
    try:
        async with Tasks() as tasks:
            await deadlines.heartbeat()
            tasks.every(_HEARTBEAT_SECONDS, deadlines.heartbeat)
            yield
    finally:
        deadlines.end_heartbeats()


def _longest_call(contract: Contract) -> float:
    return contract.timeout + (COMPENSATION_SECONDS if contract.depends_on else 0)
