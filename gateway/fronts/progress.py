"""Passes a call's progress on to its caller, without letting a slow reader hold up anything."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

from skillway.contracts.job import Progress
from skillway.gateway.calls.call import Requester

_MOST_UNSENT = 16


@asynccontextmanager
async def with_progress(
    requester: Requester, send: Callable[[Progress], Awaitable[object]]
) -> AsyncIterator[Requester]:
    """Gives a requester that reports to `send`. All reports are sent before the block ends."""
    unsent: deque[Progress] = deque(maxlen=_MOST_UNSENT)
    sending: asyncio.Task[None] | None = None
    is_open = True

    async def send_all() -> None:
        while unsent:
            await send(unsent.popleft())

    def report(progress: Progress) -> None:
        nonlocal sending
        if is_open:
            unsent.append(progress)
            if sending is None or sending.done():
                sending = asyncio.create_task(send_all())

    try:
        yield replace(requester, on_progress=report)
        is_open = False
        if sending:
            await sending
    finally:
        is_open = False
        if sending:
            sending.cancel()
