from dataclasses import replace

import pytest

from skillway.contracts import documents
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Refusal
from skillway.contracts.rollout import RolloutState
from skillway.contracts.route import Action, Change, Route
from skillway.gateway.control import changes
from skillway.gateway.rollout.transitions import Request, advanced, set_to, started, withdrawn

STABLE = Contract("tool", "1.0.0", "A tool.", {}, effect="read")
CANARY = replace(STABLE, version="1.1.0")
CHANGE = Change(Action.ROLLOUT, "ops", "Because.", 100.0)
ROUTE = Route.first("tool", {"1.0.0": 100}, CHANGE)


def start(route=ROUTE, canary=CANARY, **options):
    return started(route, STABLE, canary, Request(canary.version, **options), CHANGE)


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
        route = withdrawn(start(route), CHANGE, RolloutState.ROLLED_BACK)
    assert (route.weights, "1.1.0" in route.withdrawn) == ({"1.0.0": 100}, True)
    route = changes.undo(route, CHANGE)
    assert route.weights == {"1.0.0": 100}
    assert changes.undo(route, CHANGE).weights == {"0.9.0": 100}


def test_undoing_a_split_that_ended_a_rollout_brings_back_none_of_its_steps():
    route = changes.split(start(), {"1.0.0": 100}, CHANGE)
    assert changes.undo(route, CHANGE).weights == {"1.0.0": 100}


def test_counts_outlive_a_pause_but_not_a_step():
    route = start()
    assert set_to(route, RolloutState.PAUSED, CHANGE).rollout.window == route.rollout.window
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
        ({"route": start()}, "already running"),
        ({"route": ROUTE.with_weights({"1.0.0": 50, "0.9.0": 50})}, "split tool 1.0.0=100"),
        ({"route": replace(ROUTE, disabled=frozenset({"1.1.0"}))}, "disabled"),
    ],
)
def test_a_start_that_cannot_work_is_refused_with_the_way_out(options, words):
    with pytest.raises(Refusal, match=words):
        start(**options)
