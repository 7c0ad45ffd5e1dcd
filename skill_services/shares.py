"""Divides a limit among callers, so that one of them cannot use it up. No I/O."""

from collections import Counter


class Shares:
    """Slots that callers share fairly.

    A caller gets another slot only while it holds fewer than are free, and fewer than `each`. So
    callers that already hold many always leave some for a caller that holds none.
    """

    def __init__(self, total: int, each: int) -> None:
        self.taken = 0
        self._total = total
        self._each = each
        self._held: Counter[str] = Counter()

    def take(self, caller: str) -> bool:
        if self._held[caller] >= min(self._each, self._total - self.taken):
            return False
        self._held[caller] += 1
        self.taken += 1
        return True

    def give_back(self, caller: str) -> None:
        self.taken -= 1
        self._held[caller] -= 1
        if not self._held[caller]:
            del self._held[caller]
