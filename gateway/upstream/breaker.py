"""One instance's circuit breaker.

pybreaker holds the state, the count of faults, and when and for how long the instance was ejected.
It cannot wrap a coroutine or take a clock, so it is told each outcome afterwards, with the time.
"""

import contextlib
from datetime import UTC, datetime

import pybreaker

_FAULTS_IN_A_ROW = 5
_EJECTION_SECONDS = 3
_LONGEST_EJECTION_SECONDS = 60


class _Fault(Exception):
    pass


def _fail() -> None:
    raise _Fault


class Breaker:
    """Ejects an instance after repeated faults. Half-open means that a probe is under way."""

    def __init__(self) -> None:
        self._storage = pybreaker.CircuitMemoryStorage(pybreaker.STATE_CLOSED)
        self._circuit = pybreaker.CircuitBreaker(
            _FAULTS_IN_A_ROW, 0, state_storage=self._storage, throw_new_error_on_trip=False
        )

    @property
    def closed(self) -> bool:
        return self._storage.state == pybreaker.STATE_CLOSED

    def admits(self, now: float) -> bool:
        return self.closed or (self._open and now >= self._ejected_until)

    def begin(self, now: float) -> bool:
        """Notes that an attempt starts, and returns whether that attempt is the probe."""
        if self.closed or not self.admits(now):
            return False
        self._circuit.half_open()
        return True

    def succeeded(self) -> None:
        if self._circuit.fail_counter:
            self._circuit.close()

    def faulted(self, probe: bool, now: float) -> None:
        if self._open or not (self.closed or probe):
            return
        # An instance that soon fails again stays out longer than the last time.
        relapsed = probe or now <= self._ejected_until + _LONGEST_EJECTION_SECONDS
        with contextlib.suppress(_Fault):
            self._circuit.call(_fail)
        if not self.closed:
            seconds = self._circuit.reset_timeout * relapsed + _EJECTION_SECONDS
            self._circuit.reset_timeout = min(seconds, _LONGEST_EJECTION_SECONDS)
            self._storage.opened_at = datetime.fromtimestamp(now, UTC)

    def undecided(self, probe: bool) -> None:
        """The attempt said nothing about the instance, so the next one may probe it."""
        if probe and not self.closed:
            self._storage.state = pybreaker.STATE_OPEN

    @property
    def _open(self) -> bool:
        return self._storage.state == pybreaker.STATE_OPEN

    @property
    def _ejected_until(self) -> float:
        opened_at = self._storage.opened_at
        return opened_at.timestamp() + self._circuit.reset_timeout if opened_at else 0
