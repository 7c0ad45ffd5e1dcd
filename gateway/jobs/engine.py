"""What jobs need from the engine that sees each leg through to its end, on whichever gateway."""

import asyncio
from collections.abc import Callable, Collection
from typing import Protocol

from skillway.gateway.store.jobs import Leg

# A leg that this gateway is to run, and what it must call when that is over.
Assignment = tuple[Leg, Callable[[], None]]


class Engine(Protocol):
    assignments: asyncio.Queue[Assignment]

    async def ready(self) -> None:
        """Raises `Refusal` if no job can run."""

    async def start(self, leg: Leg) -> None:
        """It does nothing for a leg that has been started before."""

    async def revive(self, legs: Collection[Leg], alive: Collection[str]) -> list[Leg]:
        """Assigns these legs anew, unless a live gateway has them. Gives those that are over."""

    async def prune(self, alive: Collection[str]) -> None:
        """Forgets legs that are over."""
