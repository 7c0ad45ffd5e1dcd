"""What one request holds of the gateway's memory, from its first byte until its reply is written.

Sizes are estimates of memory, not of the wire: a request's text exists in several copies on its way
through. The first few kilobytes are not counted, since the limits on calls and connections bound
them, and so a small call never touches the budget.
"""

import asyncio
import math
from dataclasses import dataclass
from typing import Any, Self

from skillway.clock import Clock
from skillway.contracts.errors import TRY_AGAIN, Code, Refusal, Stage
from skillway.contracts.limits import KIB, MIB
from skillway.gateway.capacity.budget import ByteBudget, Claim
from skillway.gateway.capacity.turns import Turns

# How many copies of a request's text, or of a result's, are in memory at once.
COPIES = 3
FREE_BYTES = 48 * KIB
WAIT_SECONDS = 2

_MODEST_BYTES = MIB
# The share of the budget that requests and results may fill, as (large, modest). A request is
# modest while it holds at most `_MODEST_BYTES`.
_REQUESTS_PART = 0.6, 0.72
_RESULTS_PART = 0.92, 1.0
_OVERDRAFT_SECONDS = 5


@dataclass(slots=True)
class Capacity:
    """What all allowances of one gateway share."""

    budget: ByteBudget
    turns: Turns
    clock: Clock
    overdrawn_at: float = -math.inf


class Allowance:
    """One request's share of the byte budget. It counts bytes only inside a `with` block."""

    __slots__ = ("_caller", "_capacity", "_free", "_held", "_users")

    def __init__(self, capacity: Capacity | None = None, caller: str = "") -> None:
        self._capacity = capacity
        self._caller = caller
        self._free = FREE_BYTES
        self._held = 0
        self._users = 0

    def retain(self) -> Self:
        self._users += 1
        return self

    def release(self, *_: object) -> None:
        """Gives all bytes back once every `retain` has been matched by a release."""
        self._users -= 1
        if self._held and not self._users:
            self.give_back(self._held)

    __enter__ = retain
    __exit__ = release

    @property
    def held(self) -> int:
        return self._held

    @property
    def is_overdrawn(self) -> bool:
        capacity = self._capacity
        return capacity is not None and capacity.budget.held > capacity.budget.limit()

    @property
    def has_plenty(self) -> bool:
        """Whether most of the gateway's budget is free."""
        capacity = self._capacity
        return capacity is not None and capacity.budget.held < capacity.budget.limit() / 4

    def separate(self) -> "Allowance":
        """A new allowance, for a part of the request that ends sooner or later than the rest."""
        return Allowance(self._capacity, self._caller)

    def hold_for(self, task: asyncio.Future[Any]) -> None:
        """Keeps the bytes held until the task ends, which may be after the request does."""
        task.add_done_callback(self.retain().release)

    def try_take(self, size: int) -> bool:
        capacity = self._counting(size)
        return capacity is None or capacity.budget.try_take(self._claim(size, _REQUESTS_PART))

    async def take(self, size: int) -> None:
        """Takes bytes for work that has not run yet. Waits briefly, and then raises `Refusal`."""
        if capacity := self._counting(size):
            budget = capacity.budget
            if size > budget.limit():
                message = (
                    f"The request needs more than the {budget.limit():,} bytes of memory that the "
                    "gateway has for all (limits.bytes_in_flight). Send less."
                )
                raise Refusal(Code.TOO_LARGE, Stage.PARSE, message)
            if not await budget.take(self._claim(size, _REQUESTS_PART), WAIT_SECONDS):
                raise no_room()

    async def take_for_result(self, size: int, seconds: float) -> bool:
        capacity = self._counting(size)
        claim = self._claim(size, _RESULTS_PART)
        claim.for_result = True
        return capacity is None or await capacity.budget.take(claim, seconds)

    async def take_or_overdraw(self, size: int) -> None:
        """Takes bytes for a write's result, which must not be lost.

        If no room comes, one such result every `_OVERDRAFT_SECONDS` may exceed the budget.
        """
        while not await self.take_for_result(size, _OVERDRAFT_SECONDS) and self._capacity:
            now = self._capacity.clock.monotonic()
            if now - self._capacity.overdrawn_at >= _OVERDRAFT_SECONDS:
                self._capacity.overdrawn_at = now
                return self.count(size)
        return None

    def count(self, size: int) -> None:
        """Counts bytes that are already in memory, whether or not there is room."""
        if capacity := self._counting(size):
            capacity.budget.grant(self._claim(size, _RESULTS_PART))

    def give_back(self, size: int) -> None:
        if self._capacity and (size := min(size, self._held)) > 0:
            self._held -= size
            self._capacity.budget.give_back(self._caller, size)

    async def turn(self, size: int) -> None:
        """Waits for a turn on the event loop, before work whose cost grows with `size`."""
        if self._capacity and self._capacity.turns.is_heavy(size):
            await self._capacity.turns.take(size)

    def _counting(self, size: int) -> Capacity | None:
        if size <= self._free:
            self._free -= size
            return None
        return self._capacity if self._users else None

    def _claim(self, size: int, parts: tuple[float, float]) -> Claim:
        modest = self._held + size <= _MODEST_BYTES
        return Claim(self._caller, size, parts[modest], self._granted)

    def _granted(self, size: int) -> None:
        self._held += size


def no_room() -> Refusal:
    message = "The gateway has no room for this much right now (limits.bytes_in_flight)."
    return Refusal(Code.OVERLOADED, Stage.PARSE, message, advice=TRY_AGAIN, retryable=True)
