"""Decides which version takes a call, and which may take it instead. No I/O."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from skillway.contracts.contract import Contract, riskier
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.route import Route, Weights
from skillway.contracts.versions import is_major, is_version, major_of
from skillway.discovery.snapshot import SkillView, compatible
from skillway.gateway.calls.call import Draw, Plan
from skillway.gateway.routing.split import draw_version
from skillway.gateway.store.sessions import Pin


@dataclass(frozen=True, slots=True)
class Choice:
    """The versions that a request may get."""

    view: SkillView
    route: Route
    # All of them, for a session that is shown its version.
    weights: Weights
    # Those that can serve a caller who knows only `known`.
    unshown: Weights
    known: Contract

    def holds(self, pin: Pin | None) -> bool:
        """A pin is void once its version has been without weight."""
        if pin is None or pin.version not in self.weights:
            return False
        return pin.revision >= self.route.weighted_since.get(pin.version, 0)


def stand_in(
    view: SkillView, drained: Mapping[str, float], healthy: Callable[[Contract], bool]
) -> str | None:
    """The version that takes over once all the weighted ones were shut down on purpose."""
    route = view.route
    if route is None or not drained.keys() >= route.weights.keys():
        return None
    stable = view.contracts.get(route.stable)
    for version, contract in reversed(list(view.contracts.items())):
        barred = version in route.withdrawn or route.is_disabled(version)
        fits = version in route.former or (stable is not None and compatible(stable, contract))
        if fits and not barred and version not in route.weights and healthy(contract):
            return version
    return None


def choice_for(view: SkillView, asked: str | None, standing_in: str | None) -> Choice:
    route = view.route
    if route is None:
        raise _unrouted(view)
    weights = {standing_in: 100.0} if standing_in else route.weights
    if asked:
        weights = _asked_for(view, route, weights, asked)
    weights = {version: weights[version] for version in weights if version in view.contracts}
    if not weights:
        raise _unrouted(view)
    known = view.contracts[route.stable if route.stable in weights else next(iter(weights))]
    enabled = {version: weights[version] for version in weights if not route.is_disabled(version)}
    unshown = {v: enabled[v] for v in enabled if compatible(known, view.contracts[v])}
    return Choice(view, route, enabled, unshown, known)


def plan_call(choice: Choice, session_key: str | None, pin: Pin | None, in_chat: bool) -> Plan:
    view, route = choice.view, choice.route
    if pin and choice.holds(pin):
        contract = relied_on = view.contracts[pin.version]
        draw = Draw(pin.revision, pinned=True)
    elif choice.unshown:
        contract = view.contracts[draw_version(choice.unshown, view.name, session_key)]
        relied_on = choice.known
        fair = choice.unshown.keys() == route.weights.keys()
        draw = Draw(route.revision if fair else None)
    else:
        raise disabled(choice.known)
    fallbacks = [
        view.contracts[version]
        for version in choice.weights
        if version != contract.version
        and _may_replace(view.contracts[version], contract, relied_on, choice.known, in_chat)
    ]
    fallbacks.sort(key=lambda other: other is not choice.known)
    return Plan(contract, tuple(fallbacks), draw, route.stable)


def plan_named(view: SkillView, version: str) -> Plan:
    contract = view.contracts.get(version)
    if contract is None:
        raise _no_such_version(view, version)
    if view.route and view.route.is_disabled(version):
        raise disabled(contract)
    return Plan(contract)


def disabled(contract: Contract) -> Refusal:
    message = f"An operator has switched {contract} off, so nothing was done."
    return Refusal(Code.UNAVAILABLE, Stage.ROUTE, message)


def _may_replace(
    other: Contract, assigned: Contract, relied_on: Contract, known: Contract, in_chat: bool
) -> bool:
    if other.needs_confirmation(in_chat=in_chat) > assigned.needs_confirmation(in_chat=in_chat):
        return False
    if compatible(relied_on, other):
        return True
    # A session that was shown a compatible canary does without the canary's additions.
    steps_back = other is known and compatible(known, assigned)
    return steps_back and not riskier(other.effect, assigned.effect)


def _asked_for(view: SkillView, route: Route, weights: Weights, major: str) -> Weights:
    if not is_major(major):
        message = 'A version is exact, such as "1.2.0", or a major one, such as "1".'
        raise Refusal(Code.INVALID_ARGUMENTS, Stage.ROUTE, message)
    # While another major version stands in, the route's own is unavailable, not unknown.
    for among in (weights, route.weights):
        if weighted := {v: weight for v, weight in among.items() if major_of(v) == major}:
            return weighted
    if int(major) < int(major_of(route.stable)):
        last = next((v for v in reversed(route.former) if major_of(v) == major), None)
        if last and last in view.contracts:
            return {last: 100.0}
    raise _no_such_version(view, f"{major}.x")


def _no_such_version(view: SkillView, version: str) -> Refusal:
    state = "is not registered, or is retired" if is_version(version) else "has no weight"
    message = f"{view.name} {version} {state}. Its versions are {', '.join(view.contracts)}."
    return Refusal(Code.UNKNOWN_SKILL, Stage.ROUTE, message)


def _unrouted(view: SkillView) -> Refusal:
    return Refusal(
        Code.UNAVAILABLE,
        Stage.ROUTE,
        f"{view.name} is not available, since none of its versions has been given traffic. An "
        f"operator can choose one: skillway split {view.name} {view.stable.version}=100",
        retryable=True,
    )
