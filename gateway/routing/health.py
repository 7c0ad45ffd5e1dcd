"""How well a skill takes calls, and why. No I/O.

Three things are judged, and the worst decides: where the routing sends calls now, the instances of
the versions that should serve, and how the latest calls ended. The last also shows what routing
cannot, such as a handler that always crashes, or callers who name a version that is dead.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from skillway.contracts.errors import Code
from skillway.contracts.route import Route
from skillway.gateway.routing.shares import Shares
from skillway.gateway.routing.stand_in import StandIn
from skillway.gateway.store.audit_rows import SUCCESS
from skillway.gateway.store.latest_calls import CallEnd
from skillway.gateway.upstream.backend import InstanceState

# For so long, an instance that died and was not replaced keeps its skill degraded.
LOSS_SECONDS = 3600
# The failures that the caller cannot have caused by asking wrongly.
_FAULTS = (
    Code.UNAVAILABLE,
    Code.OVERLOADED,
    Code.TIMEOUT,
    Code.SKILL_CRASHED,
    Code.INVALID_OUTPUT,
    Code.OUTCOME_UNKNOWN,
)
_MIN_FAILED_CALLS = 3
_AILING = (InstanceState.EJECTED, InstanceState.STUCK, InstanceState.NOT_READY)


class HealthState(StrEnum):
    """The worst first."""

    DOWN = "down"
    DEGRADED = "degraded"
    NO_ROUTE = "no_route"
    DISABLED = "disabled"
    HEALTHY = "healthy"


@dataclass(frozen=True, slots=True)
class Health:
    state: HealthState
    cause: str = ""


@dataclass(frozen=True, slots=True)
class HealthFacts:
    route: Route | None
    shares: Shares
    stand_in: StandIn | None
    # By version: the state of each instance, and how many have died lately without a replacement.
    instances: Mapping[str, Sequence[InstanceState]]
    lost: Mapping[str, int]
    # The latest calls since the route last changed or an instance last came up.
    calls: Sequence[CallEnd] = ()
    # The store is down, and the skill's calls must be recorded there before they run.
    lacks_store: bool = False


def health_of(facts: HealthFacts) -> Health:
    route, stand_in = facts.route, facts.stand_in
    if route is None:
        return Health(HealthState.NO_ROUTE, "No version has weight. Choose one.")
    weights = stand_in.weights if stand_in else route.weights
    enabled = [version for version in weights if not route.is_disabled(version)]
    if not enabled:
        return Health(HealthState.DISABLED, "An operator has disabled it. Its calls fail.")
    found = [
        *_from_routing(facts, route, enabled),
        *_from_instances(facts, enabled),
        *_from_calls(facts.calls, facts.shares),
    ]
    note = f"{stand_in.contract.version} stands in for {route.stable}." if stand_in else ""
    order = list(HealthState)
    return min(found, key=lambda h: order.index(h.state), default=Health(HealthState.HEALTHY, note))


def _from_routing(facts: HealthFacts, route: Route, enabled: Sequence[str]) -> Iterator[Health]:
    shares = facts.shares
    if facts.lacks_store:
        yield Health(HealthState.DOWN, "Its calls need the store, which the gateway cannot reach.")
    if not shares.sessions:
        yield Health(HealthState.DOWN, "No instance is healthy.")
    elif not shares.calls:
        trouble = "is disabled" if route.is_disabled(route.stable) else "has no healthy instance"
        yield Health(
            HealthState.DOWN,
            f"{route.stable} {trouble}, and {', '.join(shares.sessions)} would break its callers.",
        )
    for version in enabled:
        if not {InstanceState.HEALTHY, InstanceState.EJECTED} & {*facts.instances.get(version, ())}:
            yield Health(HealthState.DEGRADED, f"{version} has weight but no healthy instance.")
    if not facts.stand_in and route.is_disabled(route.stable):
        yield Health(
            HealthState.DEGRADED,
            f"{route.stable} is disabled, so {', '.join(enabled)} has all calls.",
        )


def _from_instances(facts: HealthFacts, enabled: Sequence[str]) -> Iterator[Health]:
    states = Counter(state for version in enabled for state in facts.instances.get(version, ()))
    if states[InstanceState.EJECTED] and not states[InstanceState.HEALTHY]:
        yield Health(HealthState.DOWN, "Every instance keeps failing.")
    if lost := sum(facts.lost.get(version, 0) for version in enabled):
        yield Health(HealthState.DEGRADED, f"{_instances(lost)} died, with no replacement yet.")
    for state in filter(states.get, _AILING):
        yield Health(
            HealthState.DEGRADED, f"{_instances(states[state])} {state.replace('_', ' ')}."
        )


def _from_calls(calls: Sequence[CallEnd], shares: Shares) -> Iterator[Health]:
    """A few faults degrade a skill. Other errors do so only if no call succeeded."""
    faults = [call for call in calls if call.outcome in _FAULTS]
    none_succeeded = all(call.outcome != SUCCESS for call in calls)
    if len(faults) >= _MIN_FAILED_CALLS or (faults and none_succeeded):
        # Calls that name a version without a share say nothing of the calls that name none.
        all_routed = all(call.version in shares.sessions for call in faults)
        is_down = all_routed and len(faults) == len(calls) >= _MIN_FAILED_CALLS
        yield Health(HealthState.DOWN if is_down else HealthState.DEGRADED, _failed(faults, calls))
    elif none_succeeded and len(calls) >= _MIN_FAILED_CALLS:
        yield Health(HealthState.DEGRADED, _failed(calls, calls))


def _failed(failed: Sequence[CallEnd], among: Sequence[CallEnd]) -> str:
    [((outcome, version), _)] = Counter((c.outcome, c.version) for c in failed).most_common(1)
    which = f"{len(failed)} of the last {len(among)} calls" if len(among) > 1 else "The last call"
    return f"{which} failed: {outcome.replace('_', ' ')}{f' on {version}' if version else ''}."


def _instances(count: int) -> str:
    return f"{count} instance{'s' * (count != 1)}"
