"""A short run of the simulation whose full figures are in docs/judging.md.

So few rollouts cannot measure a rate of 2%. Each bound leaves room for chance, and catches a rule
that is broken.
"""

import pytest

from benchmarks.rollout_simulation import answers, builds, long_sessions, promotion, scores, steady
from benchmarks.rollout_simulation.calls import FAULTS
from benchmarks.rollout_simulation.runs import median_units, share
from skillway.contracts.rollout import RolloutState

pytestmark = pytest.mark.slow


def each(name, values):
    return pytest.mark.parametrize(name, values, ids=lambda value: value.name)


def runs_of(count, simulate, *arguments):
    return [simulate(*arguments, seed) for seed in range(count)]


@each("traffic", steady.TRAFFIC)
@each("case", [steady.HEALTHY, steady.IN_OUTAGE])
def test_healthy_canaries_are_promoted(case, traffic):
    assert share(runs_of(2, steady.simulate, case, traffic), RolloutState.PROMOTED) == 1


@each("traffic", steady.TRAFFIC)
@pytest.mark.parametrize(("case", "units"), [(steady.FAILS_HALF, 12), (steady.FAILS_FIFTH, 45)])
def test_a_canary_that_fails_often_is_soon_gone(case, units, traffic):
    runs = runs_of(20, steady.simulate, case, traffic)
    assert share(runs, RolloutState.ROLLED_BACK) == 1
    assert median_units(runs) <= units


def test_bursts_of_errors_in_few_sessions_seldom_end_a_healthy_canary():
    assert share(runs_of(15, long_sessions.simulate, FAULTS), RolloutState.PROMOTED) >= 0.8


def test_a_canary_that_fails_every_call_of_few_sessions_is_soon_gone():
    runs = runs_of(20, long_sessions.simulate, 1)
    assert share(runs, RolloutState.PROMOTED) == 0
    assert share(runs, RolloutState.ROLLED_BACK) >= 0.8
    assert max(run.units for run in runs) <= 3 * long_sessions.SESSIONS


def test_a_healthy_build_of_100_skills_is_promoted():
    assert builds.simulate_busy(builds.HUNDRED, 0).state is RolloutState.PROMOTED


def test_a_build_of_100_skills_goes_back_within_40_calls_of_one_that_fails():
    runs = runs_of(2, builds.simulate_busy, builds.ONE_BROKEN)
    assert share(runs, RolloutState.ROLLED_BACK) == 1
    assert max(run.units for run in runs) <= 40


@pytest.mark.parametrize(
    ("build", "count", "least", "most"),
    [(builds.SINGLE, 40, 0.9, 1), (builds.THIRTY, 12, 0.7, 1), (builds.FAILS_FIFTH, 40, 0, 0.05)],
    ids=["healthy", "30 skills", "fails 20%"],
)
def test_a_week_of_40_calls_a_day_promotes_only_healthy_canaries(build, count, least, most):
    runs = runs_of(count, builds.simulate_quiet, build)
    assert least <= share(runs, RolloutState.PROMOTED) <= most


def test_a_canary_that_scores_0_on_half_its_calls_is_gone_within_a_dozen():
    runs = runs_of(30, scores.simulate, scores.HALF_WRONG)
    assert share(runs, RolloutState.ROLLED_BACK) == 1
    assert median_units(runs) <= 12


@pytest.mark.parametrize("simulate", [answers.simulate_replay, answers.simulate_shadow])
@each("case", [answers.WRONG_TENTH, answers.NOISY, answers.VARYING])
def test_a_wrong_field_is_named_and_noise_is_not(case, simulate):
    fields = ("tool output.total",) if case.wrong else ()
    assert sum(run.fields == fields for run in runs_of(8, simulate, case)) >= 7


@each("case", [*promotion.BROKEN, *promotion.SOUND])
def test_only_the_promotion_of_a_broken_version_is_undone(case):
    undone = share(runs_of(2, promotion.simulate, case), RolloutState.ROLLED_BACK)
    assert undone == (case in promotion.BROKEN)
