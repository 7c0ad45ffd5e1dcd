"""Threads for one plain `def` skill, so that neither a slow skill nor a caller starves others."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.skill_services.runner import Stuck
from skillway.skill_services.shares import Shares
from skillway.skill_services.stacks import commonest_stack

THREADS_PER_CALLER = 64
THREADS = 4 * THREADS_PER_CALLER
# How far past its timeout a call may be, and still be waited for when the process stops.
_GRACE_SECONDS = 5


@dataclass(slots=True, eq=False)
class _Job:
    caller: str
    overdue_at: float
    thread_id: int = 0

    def run(self, work: Callable[[], Any]) -> Any:
        self.thread_id = threading.get_ident()
        return work()


class SkillThreads:
    """One skill's thread pool. A thread cannot be stopped, so it stays taken after a timeout."""

    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._pool = ThreadPoolExecutor(THREADS, contract.name)
        self._shares = Shares(THREADS, THREADS_PER_CALLER)
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}
        self._jobs: set[_Job] = set()
        self._stuck: Stuck | None = None

    async def run(self, work: Callable[[], Any], caller: str, timeout: float) -> Any:
        """Runs the work in a thread. If none is free within `timeout`, refuses it unstarted."""
        if not self._shares.take(caller):
            try:
                async with asyncio.timeout(timeout):
                    await self._wait_for_thread(caller)
            except TimeoutError:
                message = (
                    f"All threads that {self._contract.name} allows this caller are busy "
                    f"({THREADS_PER_CALLER} at most). Try again shortly."
                )
                raise Refusal(Code.OVERLOADED, Stage.EXECUTE, message, retryable=True) from None
        # Use the contract's timeout, so that a caller's short deadline cannot mark the skill stuck.
        job = _Job(caller, time.monotonic() + self._contract.timeout)
        try:
            running = asyncio.get_running_loop().run_in_executor(self._pool, job.run, work)
        except RuntimeError:
            self._release(caller)
            raise
        self._jobs.add(job)
        running.add_done_callback(partial(self._ended, job))
        return await asyncio.shield(running)

    def stuck(self) -> Stuck | None:
        """Whether calls past their timeout hold as many threads as one caller may have."""
        now = time.monotonic()
        overdue = [job.thread_id for job in self._jobs if job.overdue_at < now]
        if len(overdue) < THREADS_PER_CALLER:
            self._stuck = None
        elif self._stuck is None:
            self._stuck = Stuck(
                f"{len(overdue)} of its threads are still running after its timeout of "
                f"{self._contract.timeout:g} s. Give what they wait for a timeout. Most are at:\n"
                f"{commonest_stack(overdue)}",
                in_this_process=True,
            )
        return self._stuck

    @property
    def running(self) -> int:
        return len(self._jobs)

    async def close(self) -> None:
        """Waits for the threads, except for those that are well past their timeout."""
        give_up = max((job.overdue_at for job in self._jobs), default=0) + _GRACE_SECONDS
        while self._jobs and time.monotonic() < give_up:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        self._pool.shutdown(wait=False)

    async def _wait_for_thread(self, caller: str) -> None:
        turn = asyncio.get_running_loop().create_future()
        queue = self._waiting.setdefault(caller, deque())
        queue.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self._release(caller)
            elif turn in queue:
                queue.remove(turn)
                if not queue:
                    del self._waiting[caller]
            raise

    def _ended(self, job: _Job, running: asyncio.Future[Any]) -> None:
        self._jobs.remove(job)
        self._release(job.caller)
        if not running.cancelled():
            running.exception()

    def _release(self, caller: str) -> None:
        self._shares.give_back(caller)
        for waiter, queue in list(self._waiting.items()):
            while queue and (queue[0].cancelled() or self._shares.take(waiter)):
                if not (turn := queue.popleft()).cancelled():
                    turn.set_result(None)
            if not queue:
                del self._waiting[waiter]
