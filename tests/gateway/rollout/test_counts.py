from skillway.contracts import documents
from skillway.gateway.rollout.counts import Counts, Tally, total
from skillway.gateway.rollout.outcome import Outcome, Signal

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
