"""A process of its own, whose event loop a call can block."""

import time

from skillway import skill


@skill(version="1.0.0", effect="write", timeout=4)
async def block(seconds: float = 0, text: str = "") -> int:
    """Reads nothing from its stream for a while."""
    time.sleep(seconds)  # noqa: ASYNC251
    return len(text)
