"""Keeps a number of requests in flight for a while. It also runs on another commit's clients."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor


class WrongReply(Exception):
    """The gateway did not do what a row asks, so the row has no figure."""


def check(reply: bytes, expected: Sequence[str]) -> None:
    for text in expected:
        if text.encode() not in reply:
            raise WrongReply(f"{text!r} is not in {reply[:400]!r}")


async def in_tasks(send: Callable[[], Awaitable[None]], in_flight: int, seconds: float) -> int:
    """How many requests were answered. Each task sends at least one."""
    until = time.monotonic() + seconds

    async def work() -> int:
        done = 0
        while not done or time.monotonic() < until:
            await send()
            done += 1
        return done

    # Wait for all tasks before raising a failure, so that none runs on into the next row.
    counts = await asyncio.gather(*(work() for _ in range(in_flight)), return_exceptions=True)
    for count in counts:
        if isinstance(count, BaseException):
            raise count
    return sum(counts)


def in_threads(
    send: Callable[[], None], in_flight: int, seconds: float, pool: ThreadPoolExecutor
) -> int:
    until = time.monotonic() + seconds

    def work(_: int) -> int:
        done = 0
        while not done or time.monotonic() < until:
            send()
            done += 1
        return done

    return sum(pool.map(work, range(in_flight)))
