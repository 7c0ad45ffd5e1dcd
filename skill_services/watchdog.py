"""Logs where the event loop is blocked, from a thread, since the loop itself cannot."""

import asyncio
import faulthandler
import logging
import threading
import time

from skillway.skill_services.stacks import commonest_stack

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_BLOCKED_TICKS = 10
_GIL_HELD_SECONDS = 3
_STDERR = 2


async def watch_loop() -> None:
    """Runs until it is cancelled."""
    loop, done = asyncio.get_running_loop(), threading.Event()
    arguments = loop, threading.get_ident(), done
    thread = threading.Thread(target=_watch, args=arguments, name="watchdog", daemon=True)
    thread.start()
    try:
        await loop.create_future()
    finally:
        done.set()
        thread.join(_TICK_SECONDS)


def _watch(loop: asyncio.AbstractEventLoop, loop_thread: int, done: threading.Event) -> None:
    answered = threading.Event()
    answered.set()
    # Count ticks rather than time, so that a suspended process is not reported as blocked.
    missed, asked_at = 0, 0.0
    while not done.is_set():
        # Code that holds the GIL stops this thread too. faulthandler's thread needs no GIL, and
        # prints every stack unless this call keeps postponing it.
        faulthandler.dump_traceback_later(_GIL_HELD_SECONDS, file=_STDERR)
        if answered.is_set():
            if missed >= _BLOCKED_TICKS:
                log.info("The event loop runs again, after %.0f s", time.monotonic() - asked_at)
            missed, asked_at = 0, time.monotonic()
            answered.clear()
            loop.call_soon_threadsafe(answered.set)
        elif (missed := missed + 1) == _BLOCKED_TICKS:
            log.error(
                "The event loop is blocked, so this process takes no calls. Await slow work, or "
                "move it to a plain `def` skill. The loop is at:\n%s",
                commonest_stack([loop_thread]),
            )
        done.wait(_TICK_SECONDS)
    faulthandler.cancel_dump_traceback_later()
