import pytest

from skillway.contracts.route import Action, Change, Route
from skillway.gateway.control import changes
from skillway.gateway.routing.health import HealthFacts, health_of
from skillway.gateway.routing.shares import Shares
from skillway.gateway.store.latest_calls import CallEnd
from skillway.gateway.upstream.backend import InstanceState

CHANGE = Change(Action.SPLIT, "ops", "", 0)
ROUTE = Route.first("pay", {"1.0.0": 90, "1.1.0": 10}, CHANGE)


def judged(*, route=ROUTE, stable="healthy", lost=None, calls=""):
    instances = {
        "1.0.0": list(map(InstanceState, stable.split())),
        "1.1.0": [InstanceState.HEALTHY],
    }
    ends = [CallEnd(0, "1.0.0", outcome) for outcome in calls.split()]
    shares = Shares(ROUTE.weights, ROUTE.weights)
    return health_of(HealthFacts(route, shares, None, instances, lost or {}, ends))


@pytest.mark.parametrize(
    ("facts", "state", "cause"),
    [
        ({}, "healthy", ""),
        ({"route": None}, "no_route", "No version has weight"),
        ({"route": changes.disable(ROUTE, None, CHANGE)}, "disabled", "Its calls fail"),
        ({"route": changes.disable(ROUTE, "1.1.0", CHANGE)}, "healthy", ""),
        ({"route": changes.disable(ROUTE, "1.0.0", CHANGE)}, "degraded", "1.1.0 has all calls"),
        ({"stable": "healthy starting draining"}, "healthy", ""),
        ({"stable": "starting"}, "degraded", "1.0.0 has weight but no healthy instance"),
        ({"stable": "healthy stuck stuck"}, "degraded", "2 instances stuck"),
        ({"lost": {"1.0.0": 1}}, "degraded", "1 instance died"),
        ({"lost": {"0.9.0": 1}}, "healthy", ""),
        ({"calls": "timeout timeout success"}, "healthy", ""),
        ({"calls": "skill_error " * 9 + "success"}, "healthy", ""),
        ({"calls": "timeout"}, "degraded", "The last call failed: timeout on 1.0.0"),
        ({"calls": "timeout " * 3 + "success"}, "degraded", "3 of the last 4 calls failed"),
        ({"calls": "invalid_arguments " * 3}, "degraded", "invalid arguments"),
        ({"calls": "skill_crashed " * 3}, "down", "3 of the last 3 calls failed"),
    ],
)
def test_the_worst_finding_decides(facts, state, cause):
    health = judged(**facts)
    assert (health.state, cause in health.cause) == (state, True)
