import math
from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillway import Contract
from skillway.contracts.errors import Refusal
from skillway.contracts.route import Action, Change, Route
from skillway.discovery.snapshot import SkillView
from skillway.gateway.control import changes
from skillway.gateway.routing.choice import choice_for
from skillway.gateway.routing.planning import Drawing, plan_call
from skillway.gateway.routing.split import draw_version
from skillway.gateway.store.sessions import Pin

CHANGE = Change(Action.SPLIT, "ops", "", 0)
OPTIONAL = {"properties": {"a": {}}}
CONTRACTS = {
    "1.0.0": Contract("s", "1.0.0", "S.", {}, effect="read"),
    "1.1.0": Contract("s", "1.1.0", "S.", OPTIONAL, effect="read"),
    "1.2.0": Contract("s", "1.2.0", "S.", {}, effect="read", confirm=True),
    "2.0.0": Contract("s", "2.0.0", "S.", {**OPTIONAL, "required": ["a"]}, effect="read"),
}
RANDOM = Random(0)
SESSIONS = [f"session-{number}" for number in range(200)]


def route(*splits):
    made = Route.first("s", {"1.0.0": 100}, CHANGE)
    for weights in splits:
        made = changes.split(made, weights, CHANGE)
    return made


def view(of):
    contracts = {version: c for version, c in CONTRACTS.items() if version not in of.retired}
    return SkillView("s", of, contracts, {})


def plans(of, asked=None, pin=None):
    choice = choice_for(view(of), asked, None)
    return [plan_call(choice, Drawing(key, True, pin), False, RANDOM) for key in SESSIONS]


def versions(*arguments, **more):
    return {plan.contract.version for plan in plans(*arguments, **more)}


@pytest.mark.parametrize("share", [5, 50])
def test_sessions_are_drawn_in_proportion_to_weight(share):
    weights = {"1.0.0": 100 - share, "2.0.0": share}
    drawn = Counter(draw_version(weights, "s", str(number), RANDOM) for number in range(20_000))
    assert abs(drawn["2.0.0"] - 200 * share) < 4 * math.sqrt(2 * share * (100 - share))


@given(st.text(), st.integers(1, 98), st.integers(1, 98))
def test_raising_a_weight_moves_no_session_away_from_that_version(session, first, second):
    low, high = (
        draw_version({"a": 100 - w, "b": w}, "s", session, RANDOM) for w in sorted((first, second))
    )
    assert (low, high) != ("b", "a")


def test_a_breaking_canary_gets_only_sessions_that_were_shown_it_and_callers_that_ask():
    split = route({"1.0.0": 50, "2.0.0": 50})
    assert versions(split) == {"1.0.0"}
    assert {plan.draw.revision for plan in plans(split)} == {None}
    assert versions(split, pin=Pin("2.0.0", 2)) == versions(split, "2") == {"2.0.0"}
    assert plans(split, pin=Pin("2.0.0", 2))[0].versions == (CONTRACTS["2.0.0"],)


def test_a_pin_is_void_once_its_version_has_been_without_weight():
    half = {"1.0.0": 50, "2.0.0": 50}
    assert versions(route(half, {"1.0.0": 99, "2.0.0": 1}), pin=Pin("2.0.0", 2)) == {"2.0.0"}
    assert versions(route(half, {"1.0.0": 100}, half), pin=Pin("2.0.0", 2)) == {"1.0.0"}


def test_a_fallback_needs_no_more_confirmation():
    found = plans(route({"1.0.0": 40, "1.1.0": 30, "1.2.0": 30}))
    assert {p.contract.version: [c.version for c in p.versions[1:]] for p in found} == {
        "1.0.0": ["1.1.0"],
        "1.1.0": ["1.0.0"],
        "1.2.0": ["1.0.0", "1.1.0"],
    }


def test_a_major_version_means_the_last_of_it_that_held_the_route_until_it_is_retired():
    promoted = route({"1.1.0": 100}, {"1.1.0": 95, "1.2.0": 5}, {"1.1.0": 100}, {"2.0.0": 100})
    assert versions(promoted, "1") == {"1.1.0"}
    with pytest.raises(Refusal, match=r"1\.x has no weight"):
        plans(changes.retire(promoted, ["1.1.0"], CHANGE), "1")


def test_a_major_version_does_not_reach_one_that_was_undone():
    with pytest.raises(Refusal):
        plans(changes.undo(route({"2.0.0": 100}), CHANGE), "2")


def test_a_disabled_versions_share_goes_to_the_others():
    assert versions(changes.disable(route({"1.0.0": 50, "1.1.0": 50}), "1.1.0", CHANGE)) == {
        "1.0.0"
    }


def test_each_undo_goes_one_split_further_back():
    once = changes.undo(route({"1.0.0": 90, "1.1.0": 10}, {"1.1.0": 100}), CHANGE)
    assert (once.weights, once.stable) == ({"1.0.0": 90, "1.1.0": 10}, "1.0.0")
    twice = changes.undo(once, CHANGE)
    assert (twice.weights, twice.revision) == ({"1.0.0": 100}, 5)
    with pytest.raises(Refusal, match="no split, rollout or deploy left to undo"):
        changes.undo(twice, CHANGE)


def test_enabling_a_skill_leaves_off_the_version_that_was_disabled_on_its_own():
    made = changes.disable(route({"1.0.0": 50, "1.1.0": 50}), "1.1.0", CHANGE)
    made = changes.enable(changes.disable(made, None, CHANGE), None, CHANGE)
    assert made.disabled == {"1.1.0"}


def test_a_skill_is_internal_while_an_internal_version_has_weight():
    contracts = CONTRACTS | {"1.1.0": Contract("s", "1.1.0", "S.", {}, tags=["internal"])}
    assert not SkillView("s", route(), contracts, {}).internal
    assert SkillView("s", route({"1.0.0": 95, "1.1.0": 5}), contracts, {}).internal
