"""The interface to the workflow engine that hands out the legs of jobs."""

import asyncio
from collections.abc import Callable, Collection
from typing import Protocol

from skillway.gateway.store.jobs import Leg

# A leg for this gateway to run, and the callback that reports the leg's end.
Assignment = tuple[Leg, Callable[[], None]]


class Engine(Protocol):
    """Assigns each leg to one gateway, and to another if that gateway dies."""

    assignments: asyncio.Queue[Assignment]

    async def ready(self) -> None:
        """Raises `Refusal` if no job can run."""

    async def start(self, leg: Leg) -> None:
        """Does nothing for a leg that has been started before."""

    async def recover(self, legs: Collection[Leg], alive: Collection[str]) -> list[Leg]:
        """Reassigns the legs that no live gateway has. Returns the legs that are already over."""

    async def prune(self, alive: Collection[str]) -> None:
        """Forgets legs that are over."""
