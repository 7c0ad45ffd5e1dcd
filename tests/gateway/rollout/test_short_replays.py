import json

import pytest

from skillway import Contract, Result
from skillway.contracts.route import Action, Change, Route
from skillway.gateway.rollout import transitions
from skillway.gateway.rollout.changed_fields import changed_fields
from skillway.gateway.rollout.comparison import compare
from skillway.gateway.rollout.counts import Tallies
from skillway.gateway.rollout.evidence import evidence_of
from skillway.gateway.rollout.options import Request

CHANGE = Change(Action.ROLLOUT, "ops", "", 0)


@pytest.mark.parametrize(("calls", "wrong", "paused"), [(1, 1, True), (5, 5, True), (5, 1, False)])
def test_a_replay_too_short_for_a_test_pauses_if_every_answer_has_changed(calls, wrong, paused):
    stable, canary = (Contract("s", v, "S.", {}, effect="read") for v in ("1.0.0", "1.1.0"))
    candidate = transitions.Candidate(Route.first("s", {"1.0.0": 100}, CHANGE), stable, canary)
    members = transitions.started("id", [candidate], Request("1.1.0", replay=200), CHANGE)
    tallies = Tallies(members[0].rollout.window, 1)
    for number in range(calls):
        right, given = (Result("s", "", json.dumps({"total": n})) for n in (0, int(number < wrong)))
        tallies.pooled.add_comparison(compare(right, given, right))
    tallies.pooled.events.update(replayed=calls, replay_done=1)
    found = changed_fields(members[0].rollout, evidence_of(members, [tallies.counts()]))
    assert found == ["s output.total"] * paused
