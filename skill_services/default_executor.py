"""The threads behind `asyncio.to_thread`, which all `async` skills of a process share."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from skillway.skill_services.runner import Stuck
from skillway.skill_services.stacks import commonest_stack

T = TypeVar("T")

# The same number as in asyncio's own default executor.
_THREADS = min(32, (os.cpu_count() or 1) + 4)


class DefaultExecutor(ThreadPoolExecutor):
    """A thread pool that notices when all of its threads are stuck.

    It cannot tell whose work it runs, so `timeout` is the longest among the process's skills.
    """

    def __init__(self, timeout: float) -> None:
        super().__init__(_THREADS, "asyncio")
        self._timeout = timeout
        self._started_at: dict[int, float] = {}
        self._stuck: Stuck | None = None

    def submit(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        def timed() -> T:
            self._started_at[threading.get_ident()] = time.monotonic()
            try:
                return work(*args, **kwargs)
            finally:
                del self._started_at[threading.get_ident()]

        return super().submit(timed)

    def stuck(self) -> Stuck | None:
        started_at = self._started_at.copy()
        overdue_if_before = time.monotonic() - self._timeout
        if len(started_at) < _THREADS or max(started_at.values()) > overdue_if_before:
            self._stuck = None
        elif self._stuck is None:
            self._stuck = Stuck(
                f"all {_THREADS} threads of asyncio.to_thread have been running for over "
                f"{self._timeout:g} s. Give what they wait for a timeout. Most are at:\n"
                f"{commonest_stack(started_at)}",
                in_this_process=True,
            )
        return self._stuck
