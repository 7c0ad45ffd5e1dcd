"""The budget of bytes in flight.

Requests may fill only a part of the budget, and results somewhat more, so work that has begun can
always finish. Small claims may fill more than large ones, so they always find room. Within each
part, one caller may hold three quarters of what the other callers leave.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

_CALLERS_SHARE = 0.75
# Waiting requests are bounded, since each holds a buffer that the budget does not count.
_MOST_WAITING = 256


@dataclass(eq=False, slots=True)
class Claim:
    """A request for bytes from the budget."""

    caller: str
    size: int
    # How much of the budget claims like this one may fill, from 0 to 1.
    part: float
    # Called with the size as soon as the claim is granted.
    granted: Callable[[int], None]
    for_result: bool = False


class ByteBudget:
    """Counts the bytes that each caller holds, and queues claims until there is room."""

    def __init__(self, limit: Callable[[], int]) -> None:
        self.limit = limit
        self.held = 0
        self._by_caller: Counter[str] = Counter()
        # The oldest first.
        self._waiting: dict[Claim, asyncio.Future[None]] = {}

    def try_take(self, claim: Claim) -> bool:
        own = self._by_caller[claim.caller]
        left = claim.part * self.limit() - (self.held - own)
        # A claim that is larger than its part still goes through when it is alone.
        if own + claim.size > _CALLERS_SHARE * left and self.held > claim.size / 2:
            return False
        self.grant(claim)
        return True

    async def take(self, claim: Claim, seconds: float) -> bool:
        """Waits up to `seconds` for room, and returns whether the claim was granted."""
        if self.try_take(claim):
            return True
        if len(self._waiting) >= _MOST_WAITING and not claim.for_result:
            return False
        waiter = self._waiting[claim] = asyncio.get_running_loop().create_future()
        try:
            await asyncio.wait([waiter], timeout=seconds)
        finally:
            self._waiting.pop(claim, None)
        return waiter.done()

    def grant(self, claim: Claim) -> None:
        """Grants the claim, whether or not there is room."""
        self.held += claim.size
        self._by_caller[claim.caller] += claim.size
        claim.granted(claim.size)

    def give_back(self, caller: str, size: int) -> None:
        self.held -= size
        self._by_caller[caller] -= size
        if not self._by_caller[caller]:
            del self._by_caller[caller]
        for claim in [claim for claim in self._waiting if self.try_take(claim)]:
            self._waiting.pop(claim).set_result(None)
