"""Which version takes over when the stable one has been shut down on purpose. No I/O.

A drain alone does not say whether a deploy or a restart is under way. So a version stands in only
if it cannot break the stable version's callers, and only if something shows that it is meant to:
it has just gained an instance, it was stable before, or it is the canary of a running rollout.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from skillway.contracts.contract import Contract, contract_order, riskier
from skillway.contracts.route import Route, Weights
from skillway.contracts.versions import major_of
from skillway.discovery.snapshot import SkillView, compatible

# How long before the drain a deploy's first instance may have started.
_DEPLOY_SECONDS = 600


@dataclass(frozen=True, slots=True)
class StandIn:
    contract: Contract
    replaces: Contract
    # The weights in force while it stands in.
    weights: Weights


def stand_in(
    view: SkillView, drained_at: Mapping[str, float], healthy: Callable[[Contract], bool]
) -> StandIn | None:
    route = view.route
    if route is None or route.stable not in drained_at or route.stable not in view.contracts:
        return None
    stable = view.contracts[route.stable]
    canary = route.canary
    usable = [c for v, c in view.contracts.items() if healthy(c) and not route.is_disabled(v)]
    since = drained_at[stable.version] - _DEPLOY_SECONDS
    others = [
        contract
        for contract in reversed(usable)
        if contract.version != canary and _may_stand_in(view, route, contract, since)
    ]
    if others:
        chosen = max(others, key=lambda contract: view.gained_at.get(contract.version, 0))
        return StandIn(chosen, stable, _weights(route, chosen.version, drained_at))
    for contract in usable:
        if contract.version == canary and compatible(stable, contract):
            return StandIn(contract, stable, {contract.version: 100.0})
    return None


def _may_stand_in(view: SkillView, route: Route, candidate: Contract, since: float) -> bool:
    version, stable = candidate.version, view.stable
    if version in route.weights or version in route.withdrawn:
        return False
    # A new major version declares a break, also one that no schema shows, such as a new unit.
    if int(major_of(version)) < int(major_of(stable.version)):
        return False
    goes_back = version in route.former and contract_order(candidate) < contract_order(stable)
    if not goes_back and view.gained_at.get(version, 0) >= since and compatible(stable, candidate):
        return True
    # Callers may by now repeat calls that the earlier version would run twice.
    harmless = not riskier(candidate.effect, stable.effect)
    return version in route.former and harmless and compatible(candidate, stable)


def _weights(route: Route, version: str, drained_at: Mapping[str, float]) -> Weights:
    if drained_at.keys() >= route.weights.keys():
        return {version: 100.0}
    return {version if v == route.stable else v: weight for v, weight in route.weights.items()}
