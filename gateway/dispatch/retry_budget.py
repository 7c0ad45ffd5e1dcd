"""Keeps retries from multiplying the load on a skill that is already failing."""

_RETRIES_PER_CALL = 0.2
_PER_SECOND = 10
# Enough for every call that an instance can have had in flight when it died.
MOST_SAVED = 512


class RetryBudget:
    """A token bucket that calls and the passing of time fill, and that each retry draws on."""

    def __init__(self, now: float) -> None:
        self._balance = float(MOST_SAVED)
        self._counted_until = now

    def note_call(self) -> None:
        self._balance = min(self._balance + _RETRIES_PER_CALL, MOST_SAVED)

    def available(self, now: float) -> float:
        return min(self._balance + max(now - self._counted_until, 0) * _PER_SECOND, MOST_SAVED)

    def spend(self, now: float) -> None:
        self._balance, self._counted_until = self.available(now) - 1, now
