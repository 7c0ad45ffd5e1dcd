import dataclasses

import pytest
from msgspec.structs import replace

from benchmarks.rollout_simulation import CANARY, STABLE, observed
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.rollout import Rollout, RolloutState
from skillway.gateway.calls.outcome import AttemptOutcome, Blame, Ending
from skillway.gateway.calls.plan import Draw
from skillway.gateway.rollout.counts import Tally, total
from skillway.gateway.rollout.observation import count_call
from skillway.gateway.rollout.outcome import Signal

ROLLOUT = Rollout("1.1.0", RolloutState.RUNNING, "", "1.0.0", step_revision=5)
RECORD, _ = observed(True, None, 10, revision=5)


def attempt(contract, ending=Ending.SUCCEEDED, blame=Blame.NOBODY):
    return AttemptOutcome(contract, "instance", 0, 0.01, ending, blame, True)


def counted(draw=Draw(5), refusal=None, **fields):  # noqa: B008
    if refusal:
        error = Failure(*refusal, "")
        fields |= {"attempts": (), "result": dataclasses.replace(RECORD.result, error=error)}
    tally = Tally("w")
    count_call(tally, ROLLOUT, replace(RECORD, plan=replace(RECORD.plan, draw=draw), **fields))
    return [(outcome.canary, set(outcome.bad)) for outcome in total([tally.counts()]).outcomes]


@pytest.mark.parametrize(
    ("call", "signals"),
    [
        ({}, set()),
        (
            {"attempts": (attempt(CANARY, Ending.CRASHED, Blame.INSTANCE), attempt(STABLE))},
            {Signal.FAULTS},
        ),
        ({"attempts": (attempt(STABLE),), "no_instance": True}, {Signal.FAULTS}),
        ({"refusal": (Code.UNAVAILABLE, Stage.ROUTE), "no_instance": True}, {Signal.FAULTS}),
        ({"attempts": (attempt(CANARY, Ending.REJECTED, Blame.VERSION),)}, {Signal.SKILL_ERRORS}),
        (
            {"refusal": (Code.INVALID_ARGUMENTS, Stage.VALIDATE), "draw": Draw(5, pinned=True)},
            {Signal.INVALID_ARGUMENTS},
        ),
    ],
    ids=["success", "retried", "fell back", "no instance", "refused by the skill", "misled model"],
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
    ],
    ids=[
        "not drawn",
        "older pin",
        "replay",
        "never shown the canary",
        "blocked",
        "ejected",
        "hurried",
    ],
)
def test_a_call_that_says_nothing_about_the_canary_is_left_out(call):
    assert counted(**call) == []


@pytest.mark.parametrize(("revision", "late"), [(5, False), (4, True)])
def test_a_session_pinned_in_an_earlier_step_is_counted_apart(revision, late):
    record, _ = observed(True, None, 10, revision)
    call = replace(record.call, requester=dataclasses.replace(record.call.requester, session="s"))
    count_call(tally := Tally("w"), ROLLOUT, replace(record, call=call))
    assert [outcome.late for outcome in total([tally.counts()]).outcomes] == [late]


def test_a_session_that_keeps_giving_up_is_counted_once():
    call = replace(RECORD.call, requester=dataclasses.replace(RECORD.call.requester, session="s"))
    record = replace(RECORD, call=call, attempts=(attempt(CANARY, Ending.CANCELLED, Blame.CALLER),))
    tally = Tally("w")
    for _ in range(50):
        count_call(tally, ROLLOUT, record)
    assert tally.events == {"cut_short_canary": 1}
