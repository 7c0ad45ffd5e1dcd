import dataclasses
from collections import Counter

import pytest
from msgspec.structs import replace

from benchmarks.rollout_simulation.calls import CANARY, STABLE, record_of
from benchmarks.rollout_simulation.controller import Controller
from benchmarks.rollout_simulation.long_sessions import SentBackInMemory, in_session
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.rollout import Rollout, RolloutState
from skillway.gateway.calls.outcome import AttemptOutcome, Blame, Ending
from skillway.gateway.calls.plan import Draw
from skillway.gateway.rollout.counts import Tally, total
from skillway.gateway.rollout.observation import count_call, count_trial
from skillway.gateway.rollout.sending_back import follow_session
from skillway.gateway.telemetry.signals import Signal

ROLLOUT = Rollout("1.1.0", RolloutState.RUNNING, "", "1.0.0", step_revision=5)
RECORD = record_of(True, None, 0.01, revision=5)


def attempt(contract, ending=Ending.SUCCEEDED, blame=Blame.NOBODY):
    return AttemptOutcome(contract, "instance", 0, 0.01, ending, blame, True)


def counted(draw=Draw(5), refusal=None, **fields):  # noqa: B008
    if refusal:
        error = Failure(*refusal, "")
        fields |= {"attempts": (), "result": dataclasses.replace(RECORD.result, error=error)}
    tally = Tally("w")
    count_call([tally], ROLLOUT, replace(RECORD, plan=replace(RECORD.plan, draw=draw), **fields))
    return [(outcome.canary, set(outcome.bad)) for outcome in total([tally.counts()]).outcomes]


@pytest.mark.parametrize(
    ("call", "signals"),
    [
        ({}, set()),
        (
            {"attempts": (attempt(CANARY, Ending.CRASHED, Blame.INSTANCE), attempt(STABLE))},
            {Signal.FAULTS},
        ),
        ({"attempts": (attempt(CANARY, Ending.REJECTED, Blame.VERSION),)}, {Signal.SKILL_ERRORS}),
        (
            {"refusal": (Code.INVALID_ARGUMENTS, Stage.VALIDATE), "draw": Draw(5, pinned=True)},
            {Signal.INVALID_ARGUMENTS},
        ),
    ],
    ids=["success", "retried", "refused by the skill", "misled model"],
)
def test_a_call_counts_against_the_version_that_it_was_assigned(call, signals):
    assert counted(**call) == [(True, signals)]


@pytest.mark.parametrize(
    "call",
    [
        {"draw": Draw(None)},
        {"draw": Draw(4, pinned=True)},
        {"replayed": True},
        {"refusal": (Code.INVALID_ARGUMENTS, Stage.VALIDATE)},
        {"refusal": (Code.MISSING_CONTEXT, Stage.VALIDATE), "draw": Draw(5, pinned=True)},
        {"attempts": (attempt(STABLE),)},
        {"attempts": (attempt(CANARY, Ending.TIMED_OUT, Blame.CALLER),)},
        {"attempts": (attempt(STABLE),), "no_instance": True},
        {"refusal": (Code.UNAVAILABLE, Stage.ROUTE), "no_instance": True},
        {"attempts": (attempt(CANARY, Ending.REFUSED, Blame.INSTANCE), attempt(STABLE))},
    ],
    ids=[
        "not drawn",
        "older pin",
        "replay",
        "never shown the canary",
        "blocked",
        "ejected",
        "hurried",
        "fell back in a restart",
        "refused in a restart",
        "shutting down",
    ],
)
def test_a_call_that_says_nothing_about_the_canary_is_left_out(call):
    assert counted(**call) == []


@pytest.mark.parametrize(("revision", "late"), [(5, False), (4, True)])
def test_a_session_pinned_in_an_earlier_step_is_counted_apart(revision, late):
    count_call([tally := Tally("w")], ROLLOUT, in_session(RECORD, "s", revision))
    assert [outcome.late for outcome in total([tally.counts()]).outcomes] == [late]


def test_a_session_that_keeps_giving_up_is_counted_once():
    cancelled = replace(RECORD, attempts=(attempt(CANARY, Ending.CANCELLED, Blame.CALLER),))
    tally = Tally("w")
    for _ in range(50):
        count_call([tally], ROLLOUT, in_session(cancelled, "s", 5))
    assert tally.events == {"cut_short_canary": 1}


def test_a_replayed_call_is_a_success_without_a_latency_or_a_model():
    count_trial([tally := Tally("w")], ROLLOUT, RECORD, timed=False)
    assert [(o.bucket, o.by_model) for o in total([tally.counts()]).outcomes] == [(None, False)]
    assert tally.events["canary_successes"] == 1


CRASHED = record_of(True, Code.SKILL_CRASHED)
ON_STABLE = record_of(False)
CALLS = {
    "good": RECORD,
    "bad": CRASHED,
    "rescued": replace(CRASHED, result=ON_STABLE.result),
    "restart": replace(CRASHED, no_instance=True),
    "stable": ON_STABLE,
    "stable_other": replace(ON_STABLE, call=replace(RECORD.call, arguments_json='{"a":1}')),
    "stable_bad": record_of(False, Code.SKILL_CRASHED),
}


@pytest.mark.parametrize(
    ("calls", "sent_back", "only_on_canary"),
    [
        ("bad bad", 0, 0),
        ("bad bad good bad bad", 0, 0),
        ("restart restart restart", 0, 0),
        ("stable_bad stable_bad stable_bad", 0, 0),
        ("good bad bad bad", 1, 0),
        ("bad bad bad stable", 1, 1),
        ("bad bad bad stable_other", 1, 0),
        ("bad bad bad stable_bad", 1, 0),
        ("bad bad bad stable_bad stable", 1, 0),
        ("bad rescued bad", 1, 1),
    ],
)
def test_three_bad_calls_in_a_row_send_a_session_back(calls, sent_back, only_on_canary):
    route, store, events = Controller().members[0], SentBackInMemory(), Counter()
    for name in calls.split():
        revision = None if (route.rollout_id, "s") in store else route.revision
        follow_session(store, route, in_session(CALLS[name], "s", revision), events)
    assert (events["sent_back"], events["failed_only_on_canary"]) == (sent_back, only_on_canary)
