"""How one call or session went, reduced to what a rollout is judged on."""

import math
from enum import StrEnum
from typing import NamedTuple

# Added before bucketing, so that a millisecond or two never makes a fast skill "slower".
_SLACK_SECONDS = 0.008
_BUCKETS_PER_DOUBLING = 4


class Signal(StrEnum):
    FAULTS = "faults"
    INVALID_OUTPUT = "invalid_output"
    SKILL_ERRORS = "skill_errors"
    INVALID_ARGUMENTS = "invalid_arguments"
    LATENCY_P50 = "latency_p50"
    LATENCY_P90 = "latency_p90"
    LATENCY_P99 = "latency_p99"


class Outcome(NamedTuple):
    canary: bool
    # Whether a call was sent on its way, rather than refused or held for approval.
    tried: bool = True
    # Whether a model wrote the arguments, having been shown this very version.
    by_model: bool = False
    bad: frozenset[Signal] = frozenset()
    # The latency of the first call that succeeded.
    bucket: int | None = None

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
        )


def bucket_of(seconds: float) -> int:
    return math.floor(_BUCKETS_PER_DOUBLING * math.log2(1 + seconds / _SLACK_SECONDS))


def seconds_in(bucket: int) -> float:
    """The middle of a bucket."""
    return _SLACK_SECONDS * (math.pow(2, (bucket + 0.5) / _BUCKETS_PER_DOUBLING) - 1)
