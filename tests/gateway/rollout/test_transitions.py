import random
from dataclasses import replace

import pytest

from skillway.contracts import documents
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Refusal
from skillway.contracts.rollout import RolloutState, Source
from skillway.contracts.route import Action, Change, Route
from skillway.gateway.control import changes
from skillway.gateway.rollout import transitions
from skillway.gateway.rollout.decision import Abort, Advance, EndWatch, Pause, Promote, RollBack
from skillway.gateway.rollout.evidence import evidence_of
from skillway.gateway.rollout.options import Request
from skillway.gateway.rollout.transitions import WATCH_SECONDS, Candidate, paused, resumed, started

STABLE = Contract("tool", "1.0.0", "A tool.", {}, effect="read")
CANARY = replace(STABLE, version="1.1.0")
CHANGE = Change(Action.ROLLOUT, "ops", "Because.", 100.0)
ROUTE = Route.first("tool", {"1.0.0": 100}, CHANGE)


def start(route=ROUTE, canary=CANARY, **options):
    request = Request(canary.version, **options)
    return started("r1", [Candidate(route, STABLE, canary)], request, CHANGE)[0]


def start_many(canaries, **options):
    candidates = [
        Candidate(
            Route.first(name, {"1.0.0": 100}, CHANGE),
            replace(STABLE, name=name),
            replace(canary, name=name),
        )
        for name, canary in zip("abc", canaries, strict=False)
    ]
    return started("r1", candidates, Request("1.1.0", **options), CHANGE)


def at(time):
    return replace(CHANGE, at=time)


def moved(members, move, change=CHANGE):
    return transitions.moved(members, move, evidence_of(members, []), change)


def advanced(route, change):
    return moved([route], Advance(""), change)[0]


def test_the_steps_lead_from_the_shadow_to_promotion():
    route, seen = start(shadow=True, steps=[10, 60]), []
    while route.rollout.active:
        assert documents.decode_route(documents.encode_route(route)) == route
        seen.append((route.weights.get("1.1.0", 0), route.stable))
        route = advanced(route, CHANGE)
    assert seen == [(0, "1.0.0"), (10, "1.0.0"), (60, "1.0.0")]
    assert (route.weights, route.stable, route.withdrawn) == ({"1.1.0": 100}, "1.1.0", set())
    assert [point.weights for point in route.undo_points] == [{"1.0.0": 100}]


def test_a_rolled_back_canary_is_withdrawn_and_an_undo_after_it_changes_nothing():
    route = changes.split(Route.first("tool", {"0.9.0": 100}, CHANGE), {"1.0.0": 100}, CHANGE)
    for _ in range(2):
        route = moved([start(route)], RollBack(""))[0]
    assert (route.weights, "1.1.0" in route.withdrawn) == ({"1.0.0": 100}, True)
    route = changes.undo(route, CHANGE)
    assert route.weights == {"1.0.0": 100}
    assert changes.undo(route, CHANGE).weights == {"0.9.0": 100}


def test_undoing_a_split_that_ended_a_rollout_brings_back_none_of_its_steps():
    route = changes.split(start(), {"1.0.0": 100}, CHANGE)
    assert changes.undo(route, CHANGE).weights == {"1.0.0": 100}


def test_counts_outlive_a_pause_but_not_a_step():
    route = start()
    assert paused([route], CHANGE)[0].rollout.window == route.rollout.window
    assert advanced(route, CHANGE).rollout.window != route.rollout.window


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"steps": [100]}, "use split"),
        ({"steps": [50, 25]}, "rising"),
        ({"steps": [0, 50]}, "rising"),
        ({"steps": [50, 150]}, "rising"),
        ({"steps": [100, 150]}, "end at 100"),
        ({"steps": [float("nan")]}, "rising"),
        ({"soak": -1}, "soak time"),
        ({"canary": STABLE}, "already the stable"),
        (
            {"canary": replace(CANARY, effect="write"), "allow_breaking": True, "shadow": True},
            "read",
        ),
        ({"canary": replace(CANARY, confirm=True), "shadow": True}, "a person's yes"),
        ({"canary": replace(CANARY, effect="write"), "replay": 10}, "Start without the replay"),
        ({"within": -1}, "above 0"),
        ({"accept": ["total"]}, "such as output.total"),
        ({"first": ["beta"]}, "role:NAME"),
        ({"route": start()}, "already running"),
        ({"route": ROUTE.with_weights({"1.0.0": 50, "0.9.0": 50})}, "weight of 1.0.0 to 100"),
        ({"route": replace(ROUTE, disabled=frozenset({"1.1.0"}))}, "disabled"),
    ],
)
def test_a_start_that_cannot_work_is_refused_with_the_way_out(options, words):
    with pytest.raises(Refusal, match=words):
        start(**options)


def test_the_steps_at_weight_0_are_the_replay_the_shadow_and_those_who_go_first():
    route, seen = start(first=["role:beta"], shadow=True, replay=10), []
    for _ in range(2):
        seen.append(route.rollout.source)
        route = advanced(route, CHANGE)
    assert [*seen, route.rollout.source] == [Source.REPLAY, Source.SHADOW, Source.FIRST]
    assert (route.rollout.state, route.weights) == (RolloutState.PAUSED, {"1.0.0": 100})
    (route,) = resumed([route], CHANGE)
    assert (route.rollout.state, route.weights["1.1.0"]) == (RolloutState.RUNNING, 5)


def test_resuming_accepts_the_fields_that_caused_the_pause():
    members = moved([start(replay=10, accept=["output.a"])], Pause("", ("tool output.b",)))
    rollout = resumed(members, CHANGE)[0].rollout
    assert (rollout.accept, rollout.changed_fields) == (("output.a", "tool output.b"), ())


def test_a_pause_does_not_count_towards_the_deadlines():
    rollout = resumed(paused([start(within=1000)], at(150)), at(450))[0].rollout
    assert (rollout.step_deadline, rollout.deadline) == (500, 1400)


@pytest.mark.parametrize("steps", [1, 3, 6, 19])
def test_early_steps_get_at_most_a_tenth_of_the_time_and_the_last_judged_one_half(steps):
    route = start(within=1000, steps=range(1, steps + 1))
    while ends := route.rollout.step_deadline:
        assert ends - route.rollout.step_started_at <= 100
        route = advanced(route, at(ends))
    assert route.rollout.weight == steps
    assert round(route.rollout.deadline - route.rollout.step_started_at) >= 500


@pytest.mark.parametrize(
    ("canaries", "watched"),
    [
        ([CANARY, CANARY], True),
        ([CANARY, replace(CANARY, version="2.0.0")], False),
        ([CANARY, replace(CANARY, effect="write")], False),
    ],
    ids=["compatible", "a major version", "breaking"],
)
def test_a_promotion_is_watched_unless_any_skill_would_go_back_over_a_break(canaries, watched):
    members = moved(start_many(canaries), Promote(""))
    until = CHANGE.at + WATCH_SECONDS if watched else None
    assert {route.rollout.watch_until for route in members} == {until}


def test_an_operators_promotion_is_not_watched():
    assert transitions.promoted([start()], CHANGE)[0].rollout.watch_until is None


@pytest.mark.parametrize(("move", "stable"), [(RollBack(""), "1.0.0"), (EndWatch(""), "1.1.0")])
def test_a_watch_ends_with_one_version_serving_every_skill(move, stable):
    for route in moved(moved(start_many([CANARY] * 2), Promote("")), move):
        assert (route.stable, route.weights) == (stable, {stable: 100})
        assert route.rollout.watch_until is None


def test_a_replay_needs_only_one_read_skill():
    members = start_many([CANARY, replace(CANARY, effect="write")], replay=10)
    assert members[0].rollout.source is Source.REPLAY


@pytest.mark.parametrize("seed", range(30))
def test_the_skills_of_a_rollout_stay_in_step_whatever_happens(seed):
    draw = random.Random(seed)
    options = {"replay": 10, "shadow": True, "first": ["user:ann"], "within": 1000}
    chosen = dict(draw.sample(sorted(options.items()), draw.randrange(5)))
    members, now = start_many([CANARY] * 3, **chosen), CHANGE.at
    while members[0].rollout.active:
        change = at(now := now + draw.randrange(100))
        moves = [Advance("")] * 12 + [
            Pause("", ("a output",)),
            RollBack(""),
            Abort(""),
            Promote(""),
        ]
        if members[0].rollout.state is RolloutState.PAUSED:
            members = resumed(members, change)
        else:
            members = moved(members, draw.choice(moves), change)
        for route in members:
            # Only the first keeps the changed fields, and those that were accepted.
            own, first = (
                replace(r.rollout, changed_fields=(), accept=()) for r in (route, members[0])
            )
            assert (route.weights, own) == (members[0].weights, first)
            assert documents.decode_route(documents.encode_route(route)) == route
    promoted = members[0].rollout.state is RolloutState.PROMOTED
    assert members[0].weights == {"1.1.0" if promoted else "1.0.0": 100}
