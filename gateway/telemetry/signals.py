"""How one call or session went, reduced to what a rollout is judged on."""

import math
from enum import StrEnum
from typing import NamedTuple

from skillway.contracts.errors import Code
from skillway.contracts.rollout import Rollout
from skillway.gateway.calls.outcome import AttemptOutcome, Blame, Ending
from skillway.gateway.calls.record import CallRecord

# The first buckets are of equal width, so that a millisecond never makes a fast skill "slower".
_EVEN_BUCKETS, _EVEN_SECONDS = 5, 0.002
_KNEE_SECONDS = _EVEN_BUCKETS * _EVEN_SECONDS
_BUCKETS_PER_DOUBLING = 4


class Signal(StrEnum):
    FAULTS = "faults"
    INVALID_OUTPUT = "invalid_output"
    SKILL_ERRORS = "skill_errors"
    INVALID_ARGUMENTS = "invalid_arguments"
    LATENCY_P50 = "latency_p50"
    LATENCY_P90 = "latency_p90"
    LATENCY_P99 = "latency_p99"
    # From a judge or from feedback. It is kept in the store, and is in no `Outcome`.
    SCORE = "score"


_SIGNAL_OF = {
    Ending.INVALID_OUTPUT: Signal.INVALID_OUTPUT,
    Ending.TOO_LARGE: Signal.INVALID_OUTPUT,
    Ending.ANSWERED: Signal.SKILL_ERRORS,
    Ending.REJECTED: Signal.SKILL_ERRORS,
}


class Outcome(NamedTuple):
    canary: bool
    # Whether a call was sent on its way, rather than refused or held for approval.
    tried: bool = True
    # Whether a model wrote the arguments, having been shown this very version.
    by_model: bool = False
    bad: frozenset[Signal] = frozenset()
    # The latency of the first call that succeeded.
    bucket: int | None = None
    # From a session that was pinned in an earlier step, or is past its first calls. These are
    # judged apart from the rest: they can roll a canary back, but never pass it.
    late: bool = False

    def joined(self, later: "Outcome") -> "Outcome":
        """A session after one more call: it is bad at most once in each way."""
        if later.bad <= self.bad and later.by_model <= self.by_model and self.bucket is not None:
            return self
        return Outcome(
            self.canary,
            self.tried or later.tried,
            self.by_model or later.by_model,
            self.bad | later.bad,
            later.bucket if self.bucket is None else self.bucket,
            self.late,
        )


def outcome_of(rollout: Rollout, record: CallRecord) -> Outcome | None:
    """The first attempt counts against the assigned version, whatever rescued the call."""
    if (plan := record.plan) is None:
        return None
    canary, shown = plan.contract.version == rollout.canary, plan.draw.pinned
    # A restart is no fault. The decision times how long a canary stays away.
    if record.no_instance:
        return None
    if record.attempts:
        first = record.attempts[0]
        # A call that an ejection sent elsewhere never reached the version, and says nothing of it.
        reached = first.contract.version == plan.contract.version
        return _attempted(first, canary, shown) if reached else None
    error = record.result.error
    if error and shown and error.code is Code.INVALID_ARGUMENTS:
        return Outcome(canary, False, shown, frozenset({Signal.INVALID_ARGUMENTS}))
    if error and shown and error.approval_id:
        return Outcome(canary, False, shown)
    return None


def _attempted(first: AttemptOutcome, canary: bool, shown: bool) -> Outcome | None:
    shutting_down = first.ending is Ending.REFUSED and not (first.failure and first.failure.details)
    if first.blame is Blame.CALLER or shutting_down:
        return None
    if first.ending is Ending.SUCCEEDED:
        return Outcome(canary, True, shown, bucket=bucket_of(max(first.seconds, 0)))
    misled = first.ending is Ending.REJECTED and shown
    signal = Signal.INVALID_ARGUMENTS if misled else _SIGNAL_OF.get(first.ending, Signal.FAULTS)
    return Outcome(canary, True, shown, frozenset({signal}))


def bucket_of(seconds: float) -> int:
    if seconds < _KNEE_SECONDS:
        return math.floor(seconds / _EVEN_SECONDS)
    return _EVEN_BUCKETS + math.floor(_BUCKETS_PER_DOUBLING * math.log2(seconds / _KNEE_SECONDS))


def seconds_past(bucket: int) -> float:
    """The least time that is slower than the bucket."""
    if bucket < _EVEN_BUCKETS:
        return (bucket + 1) * _EVEN_SECONDS
    return _KNEE_SECONDS * math.pow(2, (bucket - _EVEN_BUCKETS + 1) / _BUCKETS_PER_DOUBLING)


def seconds_in(bucket: int) -> float:
    """The middle of a bucket."""
    if bucket < _EVEN_BUCKETS:
        return (bucket + 0.5) * _EVEN_SECONDS
    return _KNEE_SECONDS * math.pow(2, (bucket - _EVEN_BUCKETS + 0.5) / _BUCKETS_PER_DOUBLING)
