"""Which side of a rollout, and which build of a version, a call gets."""

from dataclasses import replace
from random import Random

import pytest

from skillway import Contract
from skillway.contracts.route import Action, Change, Route
from skillway.discovery.snapshot import SkillView
from skillway.gateway.control import changes
from skillway.gateway.rollout import transitions
from skillway.gateway.rollout.options import Request
from skillway.gateway.routing.choice import choice_for, sole_version
from skillway.gateway.routing.pinning import SENT_BACK
from skillway.gateway.routing.planning import Drawing, Side, plan_call
from skillway.gateway.store.sessions import Pin

CHANGE = Change(Action.ROLLOUT, "ops", "", 1)
SESSIONS = [f"session-{number}" for number in range(300)]
NEEDS_MORE = {"properties": {"a": {}}, "required": ["a"]}


def rolling(*canaries, **options):
    """A view of each skill, whose stable version is 1.0.0."""
    stables = [Contract(c.name, "1.0.0", "S.", {}, effect="read") for c in canaries]
    candidates = [
        transitions.Candidate(Route.first(c.name, {"1.0.0": 100}, CHANGE), stable, c)
        for stable, c in zip(stables, canaries, strict=True)
    ]
    routes = transitions.started(
        "id", candidates, Request("+b", **{"steps": [50], **options}), CHANGE
    )
    return [
        SkillView(route.skill, route, {"1.0.0": each.stable, each.canary.version: each.canary}, {})
        for route, each in zip(routes, candidates, strict=True)
    ]


def canary(name, version="1.0.0+b", description="S.", schema=None):
    return Contract(name, version, description, schema or {}, effect="read")


def on_canary(view, drawing, asked=None, **options):
    plan = plan_call(choice_for(view, asked, None, **options), drawing, False, Random(0))
    return plan.contract.version != "1.0.0"


def test_a_session_gets_the_same_side_for_every_skill():
    views = rolling(canary("a"), canary("b", "1.4.0+b"), canary("c"))
    sides = [{on_canary(view, Drawing(key, True)) for view in views} for key in SESSIONS]
    assert {len(each) for each in sides} == {1}
    assert 110 < sides.count({True}) < 190


def test_one_breaking_skill_keeps_callers_who_were_shown_nothing_off_every_canary():
    compatible, _ = rolling(canary("a"), canary("b", "2.0.0+b", schema=NEEDS_MORE))
    assert not any(on_canary(compatible, Drawing(key, True)) for key in SESSIONS)
    assert on_canary(compatible, Drawing("s", True, side=Side(True)))


@pytest.mark.parametrize(
    ("version", "schema", "stays"), [("1.0.0+b", {}, False), ("2.0.0+b", NEEDS_MORE, True)]
)
def test_a_session_that_is_sent_back_leaves_all_but_a_breaking_canary_at_once(
    version, schema, stays
):
    (view,) = rolling(canary("a", version, "Reworded.", schema))
    assert (
        on_canary(view, Drawing("s", True, Pin(version, view.route.revision), SENT_BACK)) is stays
    )


def test_a_model_reads_the_same_only_if_no_skill_of_the_rollout_is_reworded():
    def alike(*canaries):
        return choice_for(rolling(*canaries)[0], None, None).reads_alike

    assert alike(canary("a"), canary("b"))
    assert not alike(canary("a"), canary("b", description="Reworded."))


def test_only_those_who_go_first_get_a_canary_at_weight_0():
    (view,) = rolling(canary("a"), first=["role:beta"])
    assert not any(on_canary(view, Drawing(key, True)) for key in SESSIONS)
    assert all(on_canary(view, Drawing(key, True), goes_first=True) for key in SESSIONS)


def test_a_call_that_names_a_version_is_drawn_among_its_weighted_builds():
    (view,) = rolling(canary("a"))
    assert sole_version(view, "1.0.0", None) is None
    assert {on_canary(view, Drawing(key, True), "1.0.0") for key in SESSIONS} == {True, False}
    assert sole_version(view, "1.0.0+b", None) == "1.0.0+b"


def test_a_version_without_weight_means_its_last_build_that_was_stable():
    (view,) = rolling(canary("a"))
    route = changes.split(
        changes.split(view.route, {"1.0.0+b": 100}, CHANGE), {"2.0.0": 100}, CHANGE
    )
    later = {"1.0.0+c": canary("a", "1.0.0+c"), "2.0.0": canary("a", "2.0.0")}
    assert (
        sole_version(replace(view, route=route, contracts=view.contracts | later), "1.0.0", None)
        == "1.0.0+b"
    )


def test_a_command_on_one_skill_ends_the_rollout_for_all_and_undo_takes_all_back():
    routes = {view.name: view.route for view in rolling(canary("a"), canary("b"))}
    split = changes.split(routes["b"], {"1.0.0+b": 100}, replace(CHANGE, action=Action.SPLIT))
    _, other = changes.with_members(routes["b"], split, routes)
    assert (other.weights, other.rollout.state) == ({"1.0.0": 100}, "aborted")

    routes = {route.skill: route for route in transitions.promoted([*routes.values()], CHANGE)}
    undone = changes.undo(routes["b"], replace(CHANGE, action=Action.UNDO))
    found = changes.with_members(routes["b"], undone, routes)
    assert [(r.stable, r.rollout.state) for r in found] == [("1.0.0", "rolled_back")] * 2


def test_a_pin_from_before_the_rollout_does_not_keep_one_skill_off_the_sessions_side():
    view, _ = rolling(canary("a"), canary("b"))
    assert on_canary(view, Drawing("s", True, Pin("1.0.0", 1), Side(True)))


def test_each_undo_takes_a_whole_rollout_back_also_one_before_the_latest():
    routes = {view.name: view.route for view in rolling(canary("a"), canary("b"))}
    second = [
        transitions.Candidate(route, canary(route.skill), canary(route.skill, "1.0.0+c"))
        for route in transitions.promoted([*routes.values()], CHANGE)
    ]
    routes = transitions.promoted(
        transitions.started("next", second, Request("+c"), CHANGE), CHANGE
    )
    for expected in ("1.0.0+b", "1.0.0"):
        undone = changes.undo(routes[0], replace(CHANGE, action=Action.UNDO))
        routes = changes.with_members(routes[0], undone, {route.skill: route for route in routes})
        assert [route.stable for route in routes] == [expected] * 2
