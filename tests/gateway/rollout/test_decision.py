import random
from dataclasses import replace

import pytest

from skillway.contracts.rollout import Rollout, RolloutState
from skillway.gateway.rollout.conditions import Conditions
from skillway.gateway.rollout.counts import Counts, Tally, total
from skillway.gateway.rollout.decision import (
    Abort,
    Advance,
    Hold,
    RollBack,
    next_step,
    obstacle,
    why_held,
)
from skillway.gateway.rollout.evidence import Evidence
from skillway.gateway.rollout.outcome import Outcome, Signal, bucket_of

ROLLOUT = Rollout("2.0.0", RolloutState.RUNNING, "", "1.0.0", reworded=True)
PAUSED = replace(ROLLOUT, state=RolloutState.PAUSED)
SOAKED = 60


def good(count, seconds=0.1, by_model=False):
    return Outcome(False, by_model=by_model, bucket=bucket_of(seconds)), count


def bad(count, signal):
    by_model = signal is Signal.INVALID_ARGUMENTS
    return Outcome(False, not by_model, by_model, frozenset({signal})), count


def evidence(canary, stable, rollout=ROLLOUT, **events):
    calls = [(outcome._replace(canary=True), count) for outcome, count in canary] + stable
    return Evidence(rollout, total([Counts("w", calls, events=events)]))


def decide(rollout, found, now, **conditions):
    return next_step(rollout, found, Conditions(**conditions), now)


HEALTHY = evidence([good(200)], [good(3800)])


def test_a_healthy_canary_advances_only_after_the_soak_time():
    assert decide(ROLLOUT, HEALTHY, SOAKED - 20) == Hold()
    assert why_held(ROLLOUT, HEALTHY, SOAKED - 20) == "Needs 20 s more of soak time."
    assert decide(ROLLOUT, HEALTHY, SOAKED) == Advance(
        "2.0.0 was no worse than 1.0.0 at 5%, over 200 calls."
    )


@pytest.mark.parametrize(
    ("canary", "stable"),
    [
        ([], []),
        ([], [good(9000), bad(1000, Signal.FAULTS)]),
        ([good(3)], [good(9000), bad(9000, Signal.FAULTS)]),
        ([good(500)], []),
        ([bad(500, Signal.FAULTS)], [bad(9500, Signal.FAULTS)]),
    ],
    ids=["no calls", "none on the canary", "few on the canary", "none on the stable", "all fail"],
)
def test_it_never_passes_without_data(canary, stable):
    assert decide(ROLLOUT, evidence(canary, stable), 10**6) == Hold()


def test_the_calls_that_it_asks_for_are_just_enough():
    start = evidence([good(10)], [good(190)])
    more = max(map(start.needed, start.readings))
    assert why_held(ROLLOUT, start, SOAKED) == f"Needs about {more} more calls on 2.0.0."
    for count, expected in ((10 + more, Advance), (9 + more, Hold)):
        later = evidence([good(count)], [good(19 * count)])
        assert isinstance(decide(ROLLOUT, later, SOAKED), expected)


def test_a_breaking_canary_asks_for_sessions():
    breaking = replace(ROLLOUT, breaking=True)
    assert "more distinct sessions" in why_held(breaking, evidence([], [], breaking), SOAKED)


@pytest.mark.parametrize("rollout", [ROLLOUT, PAUSED], ids=["running", "paused"])
@pytest.mark.parametrize(
    ("canary", "words"),
    [
        ([good(6), bad(6, Signal.FAULTS)], "faults"),
        ([bad(6, Signal.INVALID_OUTPUT)], "invalid output"),
        ([bad(6, Signal.SKILL_ERRORS)], "skill errors"),
        ([bad(6, Signal.INVALID_ARGUMENTS)], "invalid arguments"),
        ([good(12, 0.3)], "slower"),
    ],
)
def test_each_signal_rolls_back_with_its_own_reason(rollout, canary, words):
    decision = decide(rollout, evidence(canary, [good(230, by_model=True)]), 1)
    assert isinstance(decision, RollBack)
    assert words in decision.reason


def test_calls_that_hang_hold_the_step_before_they_time_out():
    hanging = evidence([good(200)], [good(3800)], in_flight_canary=40, in_flight_stable=2)
    assert decide(ROLLOUT, hanging, SOAKED) == Hold()


def test_a_busy_stable_version_does_not_help_a_canary_pass():
    canary, stable = [good(190), bad(10, Signal.FAULTS)], [good(3760), bad(40, Signal.FAULTS)]
    assert decide(ROLLOUT, evidence(canary, stable, in_flight_stable=500), SOAKED) == Hold()


@pytest.mark.parametrize("calls", [10, 60])
@pytest.mark.parametrize(("rate", "expected"), [(0.5, RollBack), (0.05, Advance)])
def test_long_sessions_hide_no_difference_and_invent_none(calls, rate, expected):
    draw, tally = random.Random(calls), Tally("w")
    for session in range(3000):
        canary = session % 2 == 0
        for _ in range(calls):
            failed = draw.random() < (rate if canary else 0.05)
            outcome, _ = bad(1, Signal.SKILL_ERRORS) if failed else good(1)
            tally.add(outcome._replace(canary=canary), session)
    decision = decide(ROLLOUT, Evidence(ROLLOUT, total([tally.counts()])), SOAKED)
    assert isinstance(decision, expected)


def test_sessions_of_earlier_steps_can_roll_a_canary_back_but_not_pass_it():
    def late(outcome, count):
        return outcome._replace(late=True), count

    stable = [late(*good(3800))]
    assert decide(ROLLOUT, evidence([late(*good(200))], stable), SOAKED) == Hold()
    reason = decide(ROLLOUT, evidence([late(*bad(6, Signal.FAULTS))], stable), 1).reason
    assert reason.startswith("Among long-running sessions, 2.0.0 had faults")


def test_a_paused_rollout_does_not_advance():
    assert decide(PAUSED, HEALTHY, SOAKED) == Hold()


def test_a_millisecond_or_two_is_not_slower():
    found = evidence([good(200, 0.002)], [good(3800, 0.0005)])
    assert isinstance(decide(ROLLOUT, found, SOAKED), Advance)


def test_being_picked_more_often_is_not_being_worse():
    canary = [good(8000), bad(2000, Signal.SKILL_ERRORS)]
    stable = [good(80_000), bad(20_000, Signal.SKILL_ERRORS)]
    assert isinstance(decide(ROLLOUT, evidence(canary, stable), SOAKED), Advance)


def test_a_models_few_sessions_hold_a_rollout_only_if_its_wording_changed():
    canary, stable = [good(200), good(1, by_model=True)], [good(3800), good(9, by_model=True)]
    assert decide(ROLLOUT, evidence(canary, stable), SOAKED) == Hold()
    assert "sessions of a model" in why_held(ROLLOUT, evidence(canary, stable), SOAKED)
    plain = replace(ROLLOUT, reworded=False)
    assert isinstance(decide(plain, evidence(canary, stable, plain), SOAKED), Advance)


def test_a_canary_without_instances_gets_time_to_restart_but_no_more():
    assert decide(ROLLOUT, HEALTHY, 100, canary_absent_since=95) == Hold()
    assert "no healthy instance" in decide(ROLLOUT, HEALTHY, 100, canary_absent_since=90).reason


BROKEN = evidence([bad(50, Signal.FAULTS)], [good(950)])


@pytest.mark.parametrize(
    ("conditions", "words"),
    [
        ({"stable_serves": False}, "1.0.0 has no healthy instance"),
        ({"disabled": frozenset({"1.0.0"})}, "1.0.0 is disabled"),
        ({"disabled": frozenset({"*"})}, "1.0.0 is disabled"),
        ({"stable_serves": False, "stand_in": "2.0.0"}, "serves its calls, unjudged"),
    ],
)
def test_without_the_stable_version_nothing_is_decided(conditions, words):
    for found in (HEALTHY, BROKEN):
        assert decide(ROLLOUT, found, SOAKED, **conditions) == Hold()
    assert words in obstacle(ROLLOUT, Conditions(**conditions))


@pytest.mark.parametrize(
    ("conditions", "words"),
    [
        ({"disabled": frozenset({"2.0.0"})}, "2.0.0 was disabled"),
        ({"stable_serves": False, "stand_in": "1.0.1"}, "1.0.1 has replaced 1.0.0"),
    ],
)
def test_it_is_aborted_when_the_canary_is_off_or_a_third_version_takes_over(conditions, words):
    decision = decide(PAUSED, HEALTHY, SOAKED, **conditions)
    assert isinstance(decision, Abort)
    assert words in decision.reason


def test_callers_who_give_up_never_roll_a_canary_back_and_hold_only_one_that_is_slower():
    def given_up(canary, stable):
        return evidence([good(200)], [good(3800)], cut_short_canary=canary, cut_short_stable=stable)

    assert isinstance(decide(ROLLOUT, given_up(55, 950), SOAKED), Advance)
    assert decide(ROLLOUT, given_up(200, 3), SOAKED) == Hold()
    assert "callers give up on 2.0.0" in why_held(ROLLOUT, given_up(200, 3), SOAKED)
