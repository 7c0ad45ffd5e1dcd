"""Two sequential tests of a canary's bad rate. Both may be read after every call.

Each is a bet against the opposite claim, so its value rarely grows large while that claim holds.
The canary's share is the measured one, not its weight: a description that makes a model pick the
skill more or less often would otherwise pass for a change in quality.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

_RATIOS = (1.5, 2, 4, 16, 64)
_STAKES = (0.15, 0.3, 0.6, 0.9)


@dataclass(frozen=True, slots=True)
class Sample:
    """Calls or sessions of one version. One that several gateways saw may count in fractions."""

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
    """The logarithm of each bet's product. Those of `earlier` steps, with their own
    shares, go on.
    """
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
    # Without this floor, a common event would stall most rollouts. Near 100% it would pass any.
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
