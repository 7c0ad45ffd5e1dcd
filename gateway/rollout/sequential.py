"""The statistics of a rollout: two anytime-valid sequential tests, based on e-values.

"Worse" is a mixture sequential probability ratio test (mSPRT). If both versions are equally good, a
bad sample comes from the canary in proportion to the canary's share of all samples. The test
averages the likelihood ratios of the alternatives that the canary goes wrong `_RATIOS` times as
often. "No worse" is a non-inferiority test by betting, averaged over the bet sizes `_STAKES`.

Each function returns the logarithm of an e-value, which the code calls log odds. While the null
hypothesis holds, the chance that an e-value ever reaches K is at most 1/K (Ville's inequality), so
the tests may be read after every call. evidence.py sets the thresholds.

The canary's share is measured, not taken from its weight. Otherwise a description that makes models
pick the skill more often would look like a change in quality. Since the share comes from the same
data, the bounds are approximate. docs/judging.md has the formulas.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

_RATIOS = (1.5, 2, 4, 16, 64)
_STAKES = (0.15, 0.3, 0.6, 0.9)


@dataclass(frozen=True, slots=True)
class Sample:
    """Calls or sessions of one version. A session seen by several gateways may be a fraction."""

    bad: float = 0
    total: float = 0

    @property
    def rate(self) -> float:
        return self.bad / self.total if self.total else 0

    def __add__(self, other: Self) -> Self:
        return type(self)(self.bad + other.bad, self.total + other.total)

    def continued(self, more: float, rate: float) -> Self:
        return type(self)(self.bad + more * rate, self.total + more)


def log_odds_worse(canary: Sample, stable: Sample) -> float:
    """Evidence that the canary goes wrong more often than the stable version."""
    return log_mean(stakes_on_worse(canary, stable))


def stakes_on_worse(canary: Sample, stable: Sample, earlier: Sequence[float] = ()) -> list[float]:
    """The log likelihood ratio for each of `_RATIOS`, added to the ratios of `earlier` steps."""
    before = earlier or [0.0] * len(_RATIOS)
    if not canary.total or not stable.total:
        return list(before)
    share, bad = canary.total / (canary.total + stable.total), canary.bad + stable.bad
    return [
        so_far + canary.bad * math.log(r) - bad * math.log(1 - share + share * r)
        for so_far, r in zip(before, _RATIOS, strict=True)
    ]


def log_odds_no_worse(canary: Sample, stable: Sample, tolerance: float) -> float:
    """Evidence that the canary's bad rate is less than `tolerance` above the stable version's."""
    if not canary.total or not stable.total:
        return 0
    total = canary.total + stable.total
    share = canary.total / total
    # Widen the margin for a common event, which would otherwise stall most rollouts. The margin
    # narrows again near a rate of 100%, where a wide one would pass any canary.
    rise = max(tolerance, min(stable.rate, 1 - stable.rate) / 4)
    return log_mean(
        [
            canary.bad * math.log1p(stake * share * (rise - 1 / share))
            + stable.bad * math.log1p(stake * share * (rise + 1 / (1 - share)))
            + (total - canary.bad - stable.bad) * math.log1p(stake * share * rise)
            for stake in _STAKES
        ]
    )


def log_mean(logarithms: Sequence[float]) -> float:
    top = max(logarithms)
    return top + math.log(sum(math.exp(each - top) for each in logarithms) / len(logarithms))
