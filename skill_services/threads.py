"""Threads for one plain `def` skill, so that a slow one cannot starve the others."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from skillway.contracts.errors import Code, Refusal, Stage

THREADS = 64


class SkillThreads:
    def __init__(self, skill: str) -> None:
        self._skill = skill
        self._pool = ThreadPoolExecutor(THREADS, skill)
        self._free = asyncio.Semaphore(THREADS)

    async def run(self, work: Callable[[], Any], timeout: float) -> Any:
        """Work that gets no thread in time is refused, and so is known never to have started."""
        try:
            async with asyncio.timeout(timeout):
                await self._free.acquire()
        except TimeoutError:
            message = f"All {THREADS} threads of {self._skill} are busy. Try again shortly."
            raise Refusal(Code.OVERLOADED, Stage.EXECUTE, message, retryable=True) from None
        running = asyncio.get_running_loop().run_in_executor(self._pool, work)
        # A thread cannot be stopped, so it stays taken after its call has timed out.
        running.add_done_callback(self._release)
        return await asyncio.shield(running)

    def _release(self, running: asyncio.Future[Any]) -> None:
        self._free.release()
        if not running.cancelled():
            running.exception()

    async def close(self) -> None:
        await asyncio.to_thread(self._pool.shutdown)
