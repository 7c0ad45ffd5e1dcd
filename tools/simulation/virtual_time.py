"""An event loop that never waits: when nothing is ready, it moves its clock to the next timer."""

import asyncio
import contextvars
from collections.abc import Coroutine
from itertools import count
from typing import Any

# Whatever a task was started for: a gateway, and within that, a request.
OWNER: contextvars.ContextVar[object] = contextvars.ContextVar("owner", default=None)
REQUEST: contextvars.ContextVar[object] = contextvars.ContextVar("request", default=None)


class Stuck(Exception):
    """Every task waits, and no timer will wake one."""


class _NumberedTask(asyncio.Task[Any]):
    """Hashes by number and not by address, so that sets have the same order in every process."""

    def __init__(self, number: int, coro: Coroutine[Any, Any, Any], **options: Any) -> None:
        self._number = number
        super().__init__(coro, **options)

    def __hash__(self) -> int:
        return self._number


class VirtualLoop(asyncio.BaseEventLoop):
    """The simulation's event loop, which is also the `Clock` that the gateways are given."""

    def __init__(self) -> None:
        super().__init__()
        self._now = 1_000_000.0
        self._selector = self
        self._numbers = count()
        # The unfinished ones in the order of their start, which a set would not keep.
        self.tasks: dict[asyncio.Task[Any], contextvars.Context] = {}

    def time(self) -> float:
        return self._now

    monotonic = time

    def leap(self, seconds: float) -> None:
        """Skips a quiet time. Each timer in it fires once."""
        self._now += seconds

    def create_task(
        self,
        coro: Coroutine[Any, Any, Any],
        *,
        name: str | None = None,
        context: contextvars.Context | None = None,
    ) -> asyncio.Task[Any]:
        context = contextvars.copy_context() if context is None else context
        task = _NumberedTask(next(self._numbers), coro, loop=self, name=name, context=context)
        self.tasks[task] = context
        task.add_done_callback(self.tasks.pop)
        return task

    def spawn(
        self, work: Coroutine[Any, Any, Any], owner: object = None, request: object = None
    ) -> asyncio.Task[Any]:
        context = contextvars.Context()
        context.run(OWNER.set, owner)
        context.run(REQUEST.set, request)
        return self.create_task(work, context=context)

    def tasks_of(self, owner: object) -> list[asyncio.Task[Any]]:
        return [task for task, context in self.tasks.items() if context.get(OWNER) is owner]

    def select(self, timeout: float | None) -> list[Any]:
        if timeout is None:
            raise Stuck
        self._now += timeout
        return []

    def _process_events(self, events: list[Any]) -> None:
        pass

    def _write_to_self(self) -> None:
        pass
