"""How one call or session went, reduced to what a rollout is judged on."""

import math
from enum import StrEnum
from typing import NamedTuple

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


def bucket_of(seconds: float) -> int:
    if seconds < _KNEE_SECONDS:
        return math.floor(seconds / _EVEN_SECONDS)
    return _EVEN_BUCKETS + math.floor(_BUCKETS_PER_DOUBLING * math.log2(seconds / _KNEE_SECONDS))


def seconds_in(bucket: int) -> float:
    """The middle of a bucket."""
    if bucket < _EVEN_BUCKETS:
        return (bucket + 0.5) * _EVEN_SECONDS
    return _KNEE_SECONDS * math.pow(2, (bucket - _EVEN_BUCKETS + 0.5) / _BUCKETS_PER_DOUBLING)
