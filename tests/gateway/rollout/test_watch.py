import random
from collections import Counter

import pytest
from msgspec.structs import replace

from benchmarks.rollout_simulation.calls import CANARY, STABLE, attempt_of
from benchmarks.rollout_simulation.promotion import watched
from skillway.contracts.errors import Code
from skillway.gateway.calls.outcome import Blame, Ending
from skillway.gateway.rollout.watch import Watch

CRASH = attempt_of(CANARY, Code.SKILL_CRASHED)
RESCUE = attempt_of(STABLE, None)
GOOD = watched(attempt_of(CANARY, None))
RESCUED = watched(CRASH, RESCUE)
ON_BOTH = watched(CRASH, attempt_of(STABLE, Code.SKILL_CRASHED))


def regresses(records):
    watch, events = Watch(), Counter()
    for record in records:
        watch.observe(record, events)
        if events["regressed"]:
            return True
    return False


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([RESCUED] * 10, False),
        ([RESCUED] * 11, True),
        ([GOOD] * 5000 + [RESCUED] * 11, True),
        ([ON_BOTH] * 500 + [RESCUED] * 11, True),
        ([RESCUED, GOOD] * 30, True),
        (([RESCUED] + [GOOD] * 19) * 200, False),
        (([RESCUED] * 10 + [ON_BOTH]) * 50, False),
    ],
    ids=["ten", "eleven", "after a good while", "after an outage", "half", "5%", "on both"],
)
def test_a_version_regresses_when_its_faults_are_rescued_clearly_often(records, expected):
    assert regresses(records) == expected


@pytest.mark.parametrize(
    "record",
    [
        watched(CRASH),
        watched(CRASH, attempt_of(STABLE, Code.SKILL_ERROR)),
        watched(CRASH, replace(RESCUE, ending=Ending.CANCELLED, blame=Blame.CALLER)),
        watched(replace(CRASH, ending=Ending.LOST), RESCUE),
        watched(replace(CRASH, ending=Ending.REFUSED), RESCUE),
        watched(replace(CRASH, ending=Ending.TIMED_OUT, blame=Blame.CALLER), RESCUE),
        replace(RESCUED, no_instance=True),
        replace(RESCUED, plan=replace(RESCUED.plan, previous=None)),
    ],
    ids=["untried", "said no", "left", "died", "draining", "hurried", "absent", "unwatched"],
)
def test_a_read_that_does_not_compare_the_versions_counts_for_neither(record):
    assert not regresses([record] * 100)
    assert regresses([RESCUED, *[record] * 9] * 11)


def test_each_skill_is_watched_on_its_own():
    other = replace(RESCUED, call=replace(RESCUED.call, skill="other"))
    assert not regresses([RESCUED, other] * 10)
    assert regresses([other, *[GOOD] * 50] * 11)


def test_reads_that_are_rescued_while_the_version_is_away_are_noted_apart():
    watch, events = Watch(), Counter()
    for record in (RESCUED, ON_BOTH):
        watch.observe(replace(record, no_instance=True), events)
    assert events == {"rescued_while_absent": 1}


def hung(began):
    return watched(
        replace(CRASH, started_at=began, seconds=5), replace(RESCUE, started_at=began + 5)
    )


def test_the_reads_in_flight_at_the_end_of_an_outage_are_not_enough():
    assert not regresses(hung(n / 100) for n in range(499))


def test_a_version_that_hangs_on_half_its_reads_regresses_soon_after_a_second_timeout():
    assert regresses(record for n in range(600) for record in (hung(n / 100), GOOD))


def reads(draw, new, previous, count):
    for _ in range(count):
        yield GOOD if draw.random() >= new else ON_BOTH if draw.random() < previous else RESCUED


@pytest.mark.parametrize("failing", [0.02, 0.1, 0.17, 0.25, 0.33, 0.5, 0.9])
def test_no_outage_that_both_versions_share_looks_like_a_regression(failing):
    assert not regresses(reads(random.Random(failing), failing, failing, 10_000))


@pytest.mark.parametrize(("failing", "count"), [(1, 40), (0.5, 400), (0.25, 2000)])
@pytest.mark.parametrize("seed", range(5))
def test_a_version_that_alone_fails_often_regresses(failing, count, seed):
    assert regresses(reads(random.Random(seed), failing, 0.01, count))
