"""A blocking query, repeated for ever."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any

from skillway.discovery.connection import Connection, ConsulError
from skillway.tasks import Outage

log = logging.getLogger(__name__)

_WAIT_SECONDS = 10
_RETRY_SECONDS = 0.5
_LEAST_PAUSE, _LONGEST_PAUSE = 0.02, 0.4


def next_index(previous: int, answered: int) -> int:
    """The index for the next query. It resets if Consul's went back, and is otherwise above 0.

    A query with an index above the server's would miss changes, and one with 0 never blocks.
    """
    return 0 if answered < previous and previous > 1 else max(answered, 1)


class Watch:
    """Repeats a blocking query and passes each answer to `apply`. Errors are logged and retried."""

    def __init__(
        self,
        connection: Connection,
        what: str,
        query: Callable[..., Awaitable[Any]],
        apply: Callable[[Any], None],
        outage: Outage,
    ) -> None:
        self._connection = connection
        self._what = what
        self._query = query
        self._apply = apply
        self._outage = outage
        # Unix time of the last answer; 0 before the first.
        self.answered_at = 0.0
        self.tried = asyncio.Event()

    async def run(self) -> None:
        index = 0
        while True:
            try:
                request = self._query(index=index, wait=f"{_WAIT_SECONDS}s")
                answered, data = await self._connection.ask(self._what, request, _WAIT_SECONDS)
                started = time.thread_time()
                self._apply(data)
            except Exception as error:
                if not isinstance(error, ConsulError):
                    log.exception("Could not %s", self._what)
                self._outage.report(error, self._what)
                index, pause = 0, _RETRY_SECONDS
            else:
                self._outage.clear(self._what)
                self.answered_at = time.time()
                index = next_index(index, int(answered))
                # Pause in proportion to the work, so that a large, busy mesh cannot starve calls.
                cost = time.thread_time() - started
                pause = min(max(100 * cost, _LEAST_PAUSE), _LONGEST_PAUSE)
            self.tried.set()
            await asyncio.sleep(pause)
