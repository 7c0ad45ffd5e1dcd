"""A short run of the simulation whose full figures are in docs/rollouts.md."""

import pytest

from benchmarks import rollout_simulation as simulation
from benchmarks.rollout_simulation import median_units, share, simulate
from skillway.contracts.rollout import RolloutState

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize("traffic", simulation.TRAFFIC, ids=lambda each: each.name),
]


@pytest.mark.parametrize("case", [simulation.HEALTHY, simulation.IN_OUTAGE], ids=lambda c: c.name)
def test_healthy_canaries_are_promoted(case, traffic):
    endings = [simulate(case, traffic, seed) for seed in range(6)]
    assert share(endings, RolloutState.ROLLED_BACK) == 0
    assert share(endings, RolloutState.PROMOTED) >= 0.8


def test_a_canary_that_fails_half_its_calls_is_gone_within_a_dozen(traffic):
    endings = [simulate(simulation.FAILS_HALF, traffic, seed) for seed in range(100)]
    assert share(endings, RolloutState.ROLLED_BACK) == 1
    assert median_units(endings) <= 12


def test_no_canary_that_fails_a_fifth_of_its_calls_is_promoted(traffic):
    endings = [simulate(simulation.FAILS_FIFTH, traffic, seed) for seed in range(100)]
    assert share(endings, RolloutState.ROLLED_BACK) == 1
