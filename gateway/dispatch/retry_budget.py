"""Keeps retries from multiplying the load on a skill that is already failing."""

_SHARE_OF_CALLS = 0.2
_PER_SECOND = 10
# Enough for every call that an instance can have had in flight when it died.
MOST_SAVED = 512


class RetryBudget:
    def __init__(self, now: float) -> None:
        self._saved = float(MOST_SAVED)
        self._counted_until = now

    def note_call(self) -> None:
        self._saved = min(self._saved + _SHARE_OF_CALLS, MOST_SAVED)

    def available(self, now: float) -> float:
        return min(self._saved + max(now - self._counted_until, 0) * _PER_SECOND, MOST_SAVED)

    def spend(self, now: float) -> None:
        self._saved, self._counted_until = self.available(now) - 1, now
