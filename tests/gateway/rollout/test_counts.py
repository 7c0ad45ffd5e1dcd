import random
from collections import Counter

import pytest

from skillway.contracts import documents
from skillway.gateway.rollout.comparison import Differences
from skillway.gateway.rollout.counts import Counts, Tallies, Tally, total, totals_by_skill
from skillway.gateway.telemetry.signals import Outcome, Signal

GOOD = Outcome(canary=True, bucket=3)
BAD = Outcome(canary=True, bad=frozenset({Signal.FAULTS}))


def faults_and_units(*tallies):
    sent = [documents.encode("counts", tally.counts()) for tally in tallies]
    outcomes = total([documents.decode("counts", each, Counts) for each in sent]).outcomes
    return sum(n for outcome, n in outcomes.items() if outcome.bad), sum(outcomes.values())


def test_calls_without_a_session_add_up_over_gateways():
    one, other = Tally("w"), Tally("w")
    for tally, outcome in ((one, BAD), (one, GOOD), (other, BAD)):
        tally.add(outcome)
    assert faults_and_units(one, other) == (2, 3)


def test_a_session_counts_once_however_many_calls_and_gateways_it_uses():
    one, other = Tally("w"), Tally("w")
    for outcome in (GOOD, BAD, BAD, GOOD):
        one.add(outcome, session=7)
    other.add(GOOD, session=7)
    other.add(GOOD, session=8)
    assert faults_and_units(one, other) == faults_and_units(other, one) == (1, 2)


def test_sessions_past_the_published_ones_still_count_at_most_once():
    gateways = [Tally("w") for _ in range(3)]
    for tally in gateways:
        for session in range(30_000):
            tally.add(GOOD, session)
            tally.add(BAD if session % 10 == 0 else GOOD, session)
    assert [round(figure) for figure in faults_and_units(*gateways)] == [3_000, 30_000]
    assert len(documents.encode("counts", gateways[0].counts())) < 64 * 1024


@pytest.mark.parametrize("seed", range(5))
def test_each_skills_counts_and_the_pooled_ones_add_up_over_gateways(seed):
    draw, gateways, made = random.Random(seed), [Tallies("w", 3) for _ in range(3)], Counter()
    for _ in range(300):
        skill, outcome = draw.choice("abc"), draw.choice([GOOD, BAD])
        made[skill, outcome] += 1
        for tally in draw.choice(gateways).of(skill):
            tally.add(outcome)
    sent = [documents.encode("counts", each.counts()) for each in gateways]
    published = [documents.decode("counts", each, Counts) for each in sent]
    own = totals_by_skill(published)
    assert {(s, o): n for s in own for o, n in own[s].outcomes.items()} == made
    assert total(published).outcomes[BAD] == sum(made[skill, BAD] for skill in "abc")


def test_a_session_that_calls_many_skills_counts_once_for_each_and_once_in_the_pool():
    tallies = Tallies("w", 2)
    for tally in (*tallies.of("a"), *tallies.of("b")):
        tally.add(BAD, session=7)
    assert faults_and_units(tallies.pooled) == faults_and_units(tallies.of("b")[1]) == (1, 1)


def test_the_canarys_successes_and_faults_are_counted_by_call_also_in_a_session():
    tally, said_no = Tally("w"), BAD._replace(bad=frozenset({Signal.SKILL_ERRORS}))
    for outcome in (GOOD, GOOD, BAD, said_no, BAD._replace(canary=False)):
        tally.add(outcome, session=int(outcome.canary))
    assert tally.events == {"canary_calls": 4, "canary_successes": 2, "canary_faults": 1}


def test_a_field_past_the_limit_is_counted_neither_as_change_nor_as_noise():
    tally, names = Tally("w"), frozenset(f"tool output.f{n}" for n in range(1500))
    tally.add_comparison(Differences(odd_stable=names))
    tally.add_comparison(Differences(names, odd_canary=names))
    counts = tally.counts()
    assert len(counts.odd_canary) == 1000
    assert counts.odd_canary == counts.odd_stable
