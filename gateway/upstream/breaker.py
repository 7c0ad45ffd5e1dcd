"""One instance's circuit breaker: pybreaker, with a single probe and a growing ejection."""

import contextlib

import pybreaker

FAILURES_IN_A_ROW = 5
_EJECTION_SECONDS = 3
_LONGEST_EJECTION_SECONDS = 60


class _Fault(Exception):
    pass


def _fail() -> None:
    raise _Fault


class Breaker:
    """Outcomes are told to it afterwards, since pybreaker cannot wrap a coroutine."""

    def __init__(self) -> None:
        self._circuit = pybreaker.CircuitBreaker(FAILURES_IN_A_ROW, throw_new_error_on_trip=False)
        self._ejections = 0
        self._ejected_until = 0.0
        self._probing = False
        self.closed = True

    def admits(self, now: float) -> bool:
        return self.closed or (not self._probing and now >= self._ejected_until)

    def begin(self, now: float) -> bool:
        """Whether this attempt is the probe."""
        if self.closed or not self.admits(now):
            return False
        self._probing = True
        self._circuit.half_open()
        return True

    def end(self, probe: bool, faulty: bool | None, now: float) -> None:
        """`faulty` is None where the attempt says nothing about the instance."""
        if probe:
            self._probing = False
        if faulty is None:
            return
        if not faulty:
            if not self.closed or self._circuit.fail_counter:
                self._circuit.close()
                self.closed = True
            # An instance that soon fails again stays out longer than the last time.
            if now > self._ejected_until + _LONGEST_EJECTION_SECONDS:
                self._ejections = 0
        elif self.closed or probe:
            with contextlib.suppress(_Fault):
                self._circuit.call(_fail)
            if self._circuit.current_state == pybreaker.STATE_OPEN:
                self.closed = False
                self._ejections += 1
                seconds = min(_EJECTION_SECONDS * self._ejections, _LONGEST_EJECTION_SECONDS)
                self._ejected_until = now + seconds
