"""Lets a read go on without a store that is slow to answer."""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any, TypeVar

from skillway.gateway.store.database import StoreDown
from skillway.tasks import Tasks

T = TypeVar("T")

BRIEF_SECONDS = 0.075


async def briefly(tasks: Tasks, work: Coroutine[Any, Any, T]) -> T:
    """Returns the result if it comes quickly, or else raises `StoreDown`. The work runs on."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(BRIEF_SECONDS):
            return await tasks.to_its_end(work)
    raise StoreDown(tried=True)
