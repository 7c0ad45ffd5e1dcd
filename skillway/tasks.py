"""Background tasks that have an owner, and outages that are logged only once."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, Self, TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")


class Tasks:
    """Owns tasks until they end, and cancels the rest when it is closed."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Runs the work in the background, and logs its error if it fails."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Like `spawn`, but an error is left to whoever awaits the task, and is not logged."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return task

    async def to_its_end(self, work: Coroutine[Any, Any, T]) -> T:
        """Awaits the work's result. If the awaiting task is cancelled, the work goes on."""
        await asyncio.wait([task := self.start(work)])
        return task.result()

    def every(self, seconds: float, work: Callable[[], Awaitable[object]]) -> None:
        """Repeat the work. A round that fails does not stop later ones."""

        async def repeat() -> None:
            while True:
                await asyncio.sleep(seconds)
                try:
                    await work()
                except Exception:
                    log.exception("A background job failed, and will run again")

        self.spawn(repeat())

    async def wait(self, seconds: float | None = None) -> None:
        """Waits until all tasks have ended, or for at most `seconds`."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._running:
                    await asyncio.wait(self._running)

    async def close(self) -> None:
        for task in self._running:
            task.cancel()
        await self.wait()

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A background task failed", exc_info=error)


class Outage:
    """Logs when something stops working and when it works again, not every try between."""

    def __init__(self, consequence: str, recovery: str) -> None:
        self._consequence = consequence
        self._recovery = recovery
        self._failing: set[str] = set()

    @property
    def active(self) -> bool:
        return bool(self._failing)

    def report(self, error: object, part: str = "") -> None:
        if not self._failing:
            log.warning("%s %s", error, self._consequence)
        self._failing.add(part)

    def clear(self, part: str = "") -> None:
        if self._failing == {part}:
            log.info(self._recovery)
        self._failing.discard(part)


async def each(items: Iterable[T], work: Callable[[T], Awaitable[R]], width: int = 16) -> list[R]:
    """Work on `width` items at a time. The first error stops the rest and is raised."""
    slots = asyncio.Semaphore(width)

    async def one(item: T) -> R:
        async with slots:
            return await work(item)

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(one(item)) for item in items]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]
