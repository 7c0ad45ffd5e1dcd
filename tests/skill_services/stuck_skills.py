"""Skills that block or hang when asked to. Each run leaves a line in the file `runs`."""

import asyncio
import contextlib
import ctypes
import os
import re
import time
from pathlib import Path

from skillway import skill

VERSION = os.getenv("VERSION", "1.0.0")
TIMEOUT = float(os.getenv("TIMEOUT", "1"))


def hold(how):
    with Path("runs").open("a") as runs:
        runs.write(f"{how}\n")
    if how == "regex":
        re.match(r"(a+)+$", "a" * 80 + "!")
    while how == "c_call":
        # PyDLL keeps the GIL, and system() goes on waiting after a signal.
        ctypes.PyDLL(None).system(b"sleep 600")
    while how == "until_go" and not Path("go").exists():
        time.sleep(0.05)
    return os.getpid()


@skill(version=VERSION, effect="write", confirm=False, timeout=TIMEOUT)
async def blocking(how: str = "", note: str = "") -> int:
    """Holds the event loop."""
    return hold(how)


@skill(version=VERSION, effect="read", timeout=TIMEOUT)
def threaded(how: str = "", note: str = "") -> int:
    """Holds one of its own threads."""
    return hold(how)


@skill(version=VERSION, effect="read", timeout=TIMEOUT)
async def offloading(how: str = "", note: str = "") -> int:
    """Holds one of asyncio's threads."""
    return await asyncio.to_thread(hold, how)


@skill(version=VERSION, effect="read", timeout=TIMEOUT)
async def stubborn() -> int:
    """Ignores its cancellation."""
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()


@skill(version=VERSION, effect="read", timeout=TIMEOUT)
def sound() -> int:
    """Answers at once."""
    return os.getpid()
