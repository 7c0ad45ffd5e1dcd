"""How a simulated rollout ended, and figures over many."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from skillway.contracts.rollout import RolloutState


@dataclass(frozen=True)
class Run:
    state: RolloutState
    # The canary's calls or sessions until the end. Each simulation says which of them it counts.
    units: int
    # The changed fields that a pause has named.
    fields: tuple[str, ...] = ()


def share(runs: Sequence[Run], state: RolloutState) -> float:
    return sum(run.state is state for run in runs) / len(runs)


def median_units(runs: Sequence[Run]) -> float:
    return statistics.median(run.units for run in runs)
