import random
from dataclasses import replace

import pytest

from benchmarks.rollout_simulation.controller import Controller
from skillway.contracts.rollout import Carried, Rollout, RolloutState, Source
from skillway.gateway.rollout.comparison import Differences
from skillway.gateway.rollout.conditions import Conditions
from skillway.gateway.rollout.counts import Counts, Tally, total
from skillway.gateway.rollout.decision import (
    Abort,
    Advance,
    EndWatch,
    Hold,
    Pause,
    Promote,
    RollBack,
    next_step,
    obstacle,
)
from skillway.gateway.rollout.evidence import Evidence
from skillway.gateway.rollout.reasons import why_held
from skillway.gateway.store.scores import ScoreSum
from skillway.gateway.telemetry.signals import Outcome, Signal, bucket_of

ROLLOUT = Rollout("2.0.0", RolloutState.RUNNING, "", "1.0.0", reworded=True)
PAUSED = replace(ROLLOUT, state=RolloutState.PAUSED)
SOAKED = 60


def good(count, seconds=0.1, by_model=False):
    return Outcome(False, by_model=by_model, bucket=bucket_of(seconds)), count


def bad(count, signal):
    by_model = signal is Signal.INVALID_ARGUMENTS
    return Outcome(False, not by_model, by_model, frozenset({signal})), count


def evidence(canary, stable, rollout=ROLLOUT, scores=(), **events):
    calls = [(outcome._replace(canary=True), count) for outcome, count in canary] + stable
    events["canary_successes"] = sum(count for outcome, count in canary if not outcome.bad)
    events["canary_faults"] = sum(n for outcome, n in canary if Signal.FAULTS in outcome.bad)
    return Evidence(rollout, total([Counts("w", calls, events=events)]), scores)


def under(**conditions):
    return [Conditions("tool", "2.0.0", "1.0.0", **conditions)]


def decide(rollout, found, now, **conditions):
    return next_step(rollout, found, under(**conditions), now)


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
    assert words in obstacle(ROLLOUT, under(**conditions))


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


def call(build, skill, canary=(), stable=()):
    for side, calls in ((True, canary), (False, stable)):
        for outcome, count in calls:
            for tally in build.tallies.of(build.skills[skill]) * count:
                tally.add(outcome._replace(canary=side))


def test_the_skills_of_a_build_pass_together_on_calls_that_are_too_few_for_any_one():
    build = Controller(20)
    for skill in range(19):
        call(build, skill, [good(10)], [good(190)])
    build.tick(SOAKED)
    assert build.rollout.step == 1


def test_one_skill_that_is_worse_rolls_back_a_build_whose_pooled_calls_look_fine():
    build = Controller(2)
    call(build, 0, [good(500)], [good(9400), bad(100, Signal.FAULTS)])
    call(build, 1, [bad(6, Signal.FAULTS)], [good(114)])
    build.tick(1)
    assert {route.rollout.state for route in build.members} == {RolloutState.ROLLED_BACK}
    assert build.rollout.reason.startswith("tool_001 1.1.0 had faults")


@pytest.mark.parametrize(("called", "active"), [(1, False), (50, True)])
def test_the_odds_against_one_skill_rise_with_the_skills_that_were_called(called, active):
    build = Controller(50)
    call(build, 0, [good(1), bad(4, Signal.FAULTS)], [good(95)])
    for skill in range(1, called):
        call(build, skill, [good(1)], [good(18), bad(1, Signal.FAULTS)])
    build.tick(1)
    assert build.rollout.active == active


def test_a_skill_with_a_fault_and_no_success_holds_the_step_until_it_has_one():
    build = Controller(2)
    call(build, 0, [good(500)], [good(9500)])
    call(build, 1, [bad(1, Signal.FAULTS)], [good(19)])
    build.tick(SOAKED)
    assert "tool_001 has had faults and no success" in why_held(
        build.rollout, build.evidence(), SOAKED
    )
    assert build.rollout.step == 0
    call(build, 1, [good(1)])
    build.tick(SOAKED)
    assert build.rollout.step == 1


@pytest.mark.parametrize("within", [None, 1000])
@pytest.mark.parametrize("seed", range(10))
def test_a_build_is_never_promoted_over_a_skills_only_call_if_that_faulted(within, seed):
    draw, build = random.Random(seed), Controller(4, within=within)
    broken, step = draw.randrange(4), draw.randrange(3)
    for tick in range(4):
        call(build, (broken + 1) % 4, [good(600)], [good(600)])
        if tick == step:
            call(build, broken, [bad(1, Signal.FAULTS)], [good(draw.randrange(3))])
        build.tick((100, 200, 300, 1000)[tick])
    assert build.rollout.state is (RolloutState.ABORTED if within else RolloutState.RUNNING)


@pytest.mark.parametrize("size", [1, 2], ids=["pooled", "one skill's own"])
def test_harm_that_is_too_little_in_each_step_adds_up_over_steps(size):
    build = Controller(size, steps=[5, 6, 7], within=1000)
    for now, active in ((100, True), (101, False)):
        call(build, -1, [good(1), bad(3, Signal.FAULTS)], [good(76)])
        if size > 1:
            call(build, 0, [good(100)], [good(1800), bad(100, Signal.FAULTS)])
        build.tick(now)
        assert build.rollout.active == active


DUE = replace(ROLLOUT, step=2, deadline=1000, soak=10**6)


def test_an_early_step_ends_with_its_share_of_the_time_however_few_its_calls():
    rollout = replace(ROLLOUT, step_deadline=30, deadline=300)
    assert decide(rollout, evidence([], [], rollout), 29) == Hold()
    assert isinstance(decide(rollout, evidence([], [], rollout), 30), Advance)


@pytest.mark.parametrize(
    ("canary", "options", "expected", "words"),
    [
        ([good(20)], {}, Promote, "20 successes, and no signal leans worse"),
        ([good(19)], {}, Abort, "only 19 of the 20 successes"),
        ([good(9)], {"carried": Carried(calls=11, successes=11)}, Promote, "20 successes"),
        ([good(30), bad(2, Signal.FAULTS)], {}, Promote, "no signal leans worse"),
        ([good(30), bad(7, Signal.FAULTS)], {}, Abort, "a signal leans worse"),
        ([good(30), bad(7, Signal.SKILL_ERRORS)], {}, Abort, "skill errors"),
        ([good(30)], {"judge": "judge"}, Abort, "has scored none"),
    ],
)
def test_the_deadline_decides_on_the_absence_of_harm(canary, options, expected, words):
    rollout = replace(DUE, **options)
    found = evidence(canary, [good(37)], rollout)
    assert decide(rollout, found, 999) == Hold()
    decision = decide(rollout, found, 1000)
    assert isinstance(decision, expected)
    assert words in decision.reason
    assert "could not rule out a rise" in decision.reason


def test_more_calls_rule_out_a_smaller_rise():
    found = [evidence([good(calls)], [good(calls)]) for calls in (20, 200, 2000)]
    few, more, many = (each.rise_not_ruled_out(each.readings[0]) for each in found)
    assert 1 > few > 0.1 > more > many == 0.01


def test_the_deadline_waits_for_a_pause():
    rollout = replace(DUE, state=RolloutState.PAUSED)
    assert decide(rollout, evidence([good(30)], [good(30)], rollout), 2000) == Hold()


def at_weight_0(source, **options):
    return replace(ROLLOUT, steps=(0, 5, 100), opening=(source,), **options)


@pytest.mark.parametrize("source", [Source.REPLAY, Source.SHADOW])
def test_the_deadline_never_promotes_a_canary_that_is_still_at_weight_0(source):
    rollout = at_weight_0(source, deadline=10)
    assert isinstance(decide(rollout, evidence([good(90)], [good(90)], rollout), 10), Abort)


def scored(canary, stable, step=0):
    """Each side is its units and the sum of 1 - score."""
    return [ScoreSum("", step, True, *canary), ScoreSum("", step, False, *stable)]


@pytest.mark.parametrize(
    ("judge", "scores", "events", "expected"),
    [
        ("judge", [], {}, Hold),
        ("judge", scored((200, 0), (3800, 0)), {}, Advance),
        ("judge", scored((8, 4), (152, 0)), {}, RollBack),
        ("judge", scored((40, 12.5), (760, 40)), {}, RollBack),
        ("judge", scored((200, 0), (3800, 0)), {"judged_canary": 200, "unjudged_canary": 50}, Hold),
        (None, scored((1, 1), (19, 0)), {}, Advance),
        (None, scored((8, 4), (152, 0)), {}, RollBack),
    ],
    ids=["no score", "alike", "wrong", "lower", "judge fails", "one thumb down", "many thumbs"],
)
def test_scores_can_roll_back_and_are_waited_for_only_from_a_judge(judge, scores, events, expected):
    rollout = replace(ROLLOUT, judge=judge)
    found = evidence([good(200)], [good(3800)], rollout, scores, **events)
    assert isinstance(decide(rollout, found, SOAKED), expected)


def test_feedback_on_the_calls_of_an_earlier_step_still_rolls_back():
    rollout = replace(ROLLOUT, step=2)
    found = evidence([], [], rollout, scored((8, 5), (152, 0), step=0))
    assert "had a lower score" in decide(rollout, found, 1).reason


@pytest.mark.parametrize(
    ("rollout", "canary", "proof", "expected"),
    [
        (ROLLOUT, [], 1, RollBack),
        (ROLLOUT, [], 0, Hold),
        (ROLLOUT, [good(1)], 1, Hold),
        (replace(ROLLOUT, carried=Carried(successes=1, live_successes=1)), [], 1, Hold),
        (replace(ROLLOUT, carried=Carried(successes=200)), [], 1, RollBack),
        (at_weight_0(Source.FIRST, state=RolloutState.PAUSED), [], 1, Hold),
    ],
    ids=["no success", "fails on both", "a success", "an earlier one", "only replayed", "first"],
)
def test_a_session_that_was_sent_back_ends_only_a_canary_without_a_success(
    rollout, canary, proof, expected
):
    found = evidence(canary, [good(11)], rollout, failed_only_on_canary=proof)
    assert isinstance(decide(rollout, found, 1), expected)


def test_the_status_says_when_many_calls_come_from_few_sessions():
    tally = Tally("w")
    for session in range(12):
        tally.add(good(1)[0]._replace(canary=session == 0), session)
    tally.events["session_calls"] = 1200
    found = Evidence(ROLLOUT, total([tally.counts()]))
    assert "1,200 calls came from only 12 sessions" in why_held(ROLLOUT, found, SOAKED)


def compared(rollout, odd, done=True, field="tool output.total", outcome=None):
    tally, names = Tally("w"), frozenset({field})
    for _ in range(odd):
        tally.add_comparison(Differences(names, names))
        tally.add((outcome or good(1))[0]._replace(canary=True))
    tally.events["replay_done"] = done
    return decide(rollout, Evidence(rollout, total([tally.counts()])), 1)


@pytest.mark.parametrize(
    ("rollout", "odd", "done", "expected"),
    [
        (at_weight_0(Source.REPLAY), 20, True, Pause),
        (at_weight_0(Source.REPLAY), 20, False, Hold),
        (at_weight_0(Source.REPLAY), 1, True, Advance),
        (at_weight_0(Source.REPLAY), 0, True, Advance),
        (at_weight_0(Source.REPLAY, accept=("output.total",)), 20, True, Advance),
        (at_weight_0(Source.SHADOW), 20, False, Pause),
        (at_weight_0(Source.SHADOW, accept=("output",)), 20, False, Hold),
    ],
    ids=["changed", "under way", "chance", "no calls", "accepted", "shadow", "shadow, accepted"],
)
def test_a_changed_field_pauses_a_replay_at_its_end_and_a_shadow_at_once(
    rollout, odd, done, expected
):
    decision = compared(rollout, odd, done)
    assert isinstance(decision, expected)
    if expected is Pause:
        assert decision.fields == ("tool output.total",)
        assert "differently in output.total." in decision.reason


def test_a_replay_is_paused_by_a_skill_whose_only_call_faulted_on_the_canary_alone():
    decision = compared(at_weight_0(Source.REPLAY), 1, True, "tool error", bad(1, Signal.FAULTS))
    assert decision.fields == ("tool error",)


WATCHED = replace(ROLLOUT, state=RolloutState.PROMOTED, step=3, watch_until=1800)


@pytest.mark.parametrize(
    ("events", "conditions", "now", "expected"),
    [
        ({}, {}, 100, Hold),
        ({"regressed": 1}, {}, 100, RollBack),
        ({"regressed": 1}, {}, 1800, EndWatch),
        ({"regressed": 1}, {"stable_serves": False}, 100, Hold),
        ({"regressed": 1}, {"disabled": frozenset({"1.0.0"})}, 100, Hold),
        ({"rescued_while_absent": 1}, {"canary_absent_since": 90}, 100, RollBack),
        ({"rescued_while_absent": 1}, {"canary_absent_since": 95}, 100, Hold),
        ({}, {"canary_absent_since": 90}, 100, Hold),
    ],
)
def test_a_promotion_is_undone_only_in_its_watch_and_to_a_version_that_serves(
    events, conditions, now, expected
):
    found = evidence([], [], WATCHED, **events)
    assert isinstance(decide(WATCHED, found, now, **conditions), expected)
