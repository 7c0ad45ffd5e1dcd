from dataclasses import replace
from random import Random

import pytest

from skillway import Contract
from skillway.contracts.route import Action, Change, Route
from skillway.discovery.snapshot import SkillView
from skillway.gateway.control import changes
from skillway.gateway.rollout import transitions
from skillway.gateway.rollout.options import Request
from skillway.gateway.routing.choice import choice_for
from skillway.gateway.routing.planning import Drawing, plan_call, renewed
from skillway.gateway.routing.stand_in import stand_in

CHANGE = Change(Action.SPLIT, "ops", "", 0)
DRAINED_AT, LONG_AGO = 10_000, 9_399
OPTIONAL = {"properties": {"a": {}}}
CONTRACTS = {
    contract.version: contract
    for contract in (
        Contract("s", "1.0.0", "S.", {}, effect="idempotent"),
        Contract("s", "1.0.1", "A fix.", {}, effect="idempotent"),
        Contract("s", "1.1.0", "Takes more.", OPTIONAL, effect="idempotent"),
        Contract("s", "1.2.0", "Changes nothing.", {}, effect="read"),
        Contract("s", "1.3.0", "Needs more.", {**OPTIONAL, "required": ["a"]}, effect="idempotent"),
        Contract("s", "2.0.0", "Another unit.", {}, effect="idempotent"),
    )
}
FIRST = Route.first("s", {"1.0.0": 100}, CHANGE)


def deployed(*versions):
    route = FIRST
    for version in versions:
        route = changes.deploy(route, {version: 100}, version, CHANGE)
    return route


def split(weights):
    return changes.split(FIRST, weights, CHANGE)


def rolling(version, **options):
    candidate = transitions.Candidate(FIRST, CONTRACTS["1.0.0"], CONTRACTS[version])
    return transitions.started("id", [candidate], Request(version, **options), CHANGE)[0]


def found(route, gained, drained=None):
    """The versions in `gained` are healthy, and gained an instance at that time."""
    view = SkillView("s", route, CONTRACTS, {}, gained)
    drained_at = dict.fromkeys([route.stable] if drained is None else drained, DRAINED_AT)
    return view, stand_in(view, drained_at, lambda contract: contract.version in gained)


@pytest.mark.parametrize(
    ("route", "gained", "expected"),
    [
        pytest.param(FIRST, {"1.0.1": 9_400}, {"1.0.1": 100}, id="deploy"),
        pytest.param(FIRST, {"1.0.1": 20_000}, {"1.0.1": 100}, id="started after the drain"),
        pytest.param(FIRST, {"1.0.1": LONG_AGO}, None, id="waiting for its rollout"),
        pytest.param(FIRST, {"1.0.1": 9_900, "1.1.0": 9_800}, {"1.0.1": 100}, id="gained last"),
        pytest.param(FIRST, {"1.3.0": 9_900}, None, id="breaking"),
        pytest.param(split({"1.0.0": 100, "1.0.1": 0}), {"1.0.1": 9_900}, None, id="zeroed"),
        pytest.param(changes.undo(deployed("1.0.1"), CHANGE), {"1.0.1": 9_900}, None, id="undone"),
        pytest.param(changes.disable(FIRST, "1.0.1", CHANGE), {"1.0.1": 9_900}, None, id="off"),
        pytest.param(deployed("1.1.0"), {"1.0.0": 0}, {"1.0.0": 100}, id="revert"),
        pytest.param(deployed("1.3.0"), {"1.0.0": 9_900}, None, id="back over a break"),
        pytest.param(deployed("1.3.0"), {"1.1.0": 9_900}, {"1.1.0": 100}, id="never stable"),
        pytest.param(deployed("1.1.0", "1.3.0"), {"1.1.0": 9_900}, None, id="fits, but broke"),
        pytest.param(deployed("1.1.0", "1.0.0"), {"1.1.0": 9_900}, {"1.1.0": 100}, id="again"),
        pytest.param(deployed("2.0.0"), {"1.0.0": 9_900}, None, id="back over a major version"),
        pytest.param(deployed("1.2.0"), {"1.0.0": 9_900}, None, id="back to a riskier effect"),
        pytest.param(
            split({"1.0.0": 90, "1.1.0": 10}),
            {"1.0.1": 9_900, "1.1.0": 9_950},
            {"1.0.1": 90, "1.1.0": 10},
            id="its share and no more",
        ),
        pytest.param(
            rolling("1.1.0"),
            {"1.0.1": 9_900, "1.1.0": 9_950},
            {"1.0.1": 95, "1.1.0": 5},
            id="a third before the canary",
        ),
        pytest.param(rolling("1.1.0"), {"1.1.0": 0}, {"1.1.0": 100}, id="canary"),
        pytest.param(rolling("1.3.0"), {"1.3.0": 9_900}, None, id="breaking canary"),
    ],
)
def test_who_takes_the_share_of_a_drained_stable_version(route, gained, expected):
    _, chosen = found(route, gained)
    assert (chosen and chosen.weights) == expected


def test_nothing_stands_in_for_a_version_that_crashed():
    assert found(FIRST, {"1.0.1": 9_900}, drained=[])[1] is None


def test_when_every_weighted_version_has_drained_the_stand_in_takes_all():
    route = split({"1.0.0": 90, "1.1.0": 10})
    assert found(route, {"1.0.1": 9_900}, route.weights)[1].weights == {"1.0.1": 100}


def test_a_canary_serves_from_a_step_at_weight_0():
    route = rolling("1.1.0")
    route = replace(
        route.with_weights({"1.0.0": 100}),
        withdrawn=frozenset({"1.1.0"}),
        rollout=replace(route.rollout, steps=(0, 100)),
    )
    assert found(route, {"1.1.0": 0})[1].weights == {"1.1.0": 100}


def test_a_major_version_that_another_stands_in_for_is_still_known():
    view, chosen = found(FIRST, {"2.0.0": 9_900})
    assert choice_for(view, "1", chosen).weights == {"1.0.0": 100}


def test_a_call_that_was_planned_before_the_drain_goes_to_the_stand_in():
    view, chosen = found(FIRST, {"1.0.1": 9_900})
    plan = plan_call(choice_for(view, None, None), Drawing(), False, Random(0))
    versions = renewed(plan, choice_for(view, None, chosen), False, False).versions
    assert versions == (CONTRACTS["1.0.1"],)


@pytest.mark.parametrize(("version", "state"), [("1.1.0", "promoted"), ("1.0.1", "aborted")])
def test_a_deploy_ends_a_rollout_and_can_be_undone(version, state):
    route = changes.deploy(rolling("1.1.0"), {version: 100}, version, CHANGE)
    assert (route.rollout.state, route.stable) == (state, version)
    assert ("1.1.0" in route.withdrawn) is (state == "aborted")
    assert changes.undo(route, CHANGE).weights == {"1.0.0": 100}
