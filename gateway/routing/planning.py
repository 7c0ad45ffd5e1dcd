"""Decides which version takes a call, and which may take it instead. No I/O.

A call goes only to a version that it named, that has weight, or that stands in. Among those, it
gets one that would break callers of the stable version only if it asked for it or was shown it. A
plan remembers what its caller knows, so that the same holds when it is renewed before a retry.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from random import Random

from msgspec.structs import replace

from skillway.contracts.contract import Contract, riskier
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.route import Route, Weights
from skillway.contracts.versions import is_major, is_version, major_of
from skillway.discovery.snapshot import SkillView, compatible
from skillway.gateway.calls.plan import Draw, Plan
from skillway.gateway.routing.split import draw_version
from skillway.gateway.routing.stand_in import StandIn
from skillway.gateway.store.sessions import Pin


@dataclass(frozen=True, slots=True)
class Choice:
    """The versions that a request may get."""

    view: SkillView
    route: Route
    # All of them, for a session that is shown its version.
    weights: Weights
    # Those that can serve a caller who knows only `known`.
    unpinned: Weights
    # The stable version, or its stand-in.
    known: Contract
    # The drained version that `known` stands in for.
    replaced: Contract | None
    # The request's major version leaves out some of the weighted ones.
    named: bool
    # The versions, with weight or without, that break `known` and that it breaks. A session that
    # was shown one of them would take `known` for something else.
    incompatible: frozenset[str]

    @property
    def goes_by_pins(self) -> bool:
        return len(self.weights) > 1 or bool(self.incompatible)

    @property
    def needs_pins(self) -> bool:
        """Whether a guess in place of a pin could give a session a version that breaks it."""
        return not self.incompatible.isdisjoint(self.weights)

    def misleads(self, pin: Pin | None) -> bool:
        return pin is not None and pin.version in self.incompatible and not self.holds(pin)

    def holds(self, pin: Pin | None) -> bool:
        """A pin is void once its version has been without weight."""
        if pin is None or pin.version not in self.weights:
            return False
        return pin.revision >= self.route.weighted_since.get(pin.version, 0)


def choice_for(
    view: SkillView,
    asked: str | None,
    stand_in: StandIn | None,
    registered: Iterable[Contract] = (),
) -> Choice:
    """`registered` are the contracts of all versions that a session may have been shown."""
    route = view.route
    if route is None:
        raise _unrouted(view)
    in_force = stand_in.weights if stand_in else route.weights
    weights = _asked_for(view, route, in_force, asked) if asked else in_force
    weights = {version: weights[version] for version in weights if version in view.contracts}
    if not weights:
        raise _unrouted(view)
    stable = stand_in.contract.version if stand_in else route.stable
    known = view.contracts[stable if stable in weights else next(iter(weights))]
    replaced = stand_in.replaces if stand_in and stable in weights else None
    enabled = {version: weights[version] for version in weights if not route.is_disabled(version)}
    unpinned = {v: enabled[v] for v in enabled if _serves(view.contracts[v], known, replaced)}
    named = bool(asked) and weights.keys() != in_force.keys()
    incompatible = frozenset(
        other.version
        for other in (() if asked else registered)
        if not compatible(other, known) and not compatible(known, other)
    )
    return Choice(view, route, enabled, unpinned, known, replaced, named, incompatible)


def plan_call(
    choice: Choice, session_key: str | None, pin: Pin | None, in_chat: bool, random: Random
) -> Plan:
    view, route = choice.view, choice.route
    if pin and choice.holds(pin):
        contract = relied_on = view.contracts[pin.version]
        draw = Draw(None if choice.named else pin.revision, True, choice.named)
    elif choice.unpinned:
        contract = view.contracts[draw_version(choice.unpinned, view.name, session_key, random)]
        relied_on = choice.replaced or choice.known
        fair = choice.unpinned.keys() == route.weights.keys() and not choice.replaced
        draw = Draw(route.revision if fair else None, False, choice.named)
    else:
        raise disabled(choice.known)
    versions = (contract, *_fallbacks(choice, contract, relied_on, in_chat))
    replaced = choice.replaced if contract is choice.known else None
    return Plan(contract, versions, draw, choice.known.version, relied_on, replaced)


def plan_named(view: SkillView, version: str) -> Plan:
    contract = view.contracts.get(version)
    if contract is None:
        raise _no_such_version(view, version)
    if view.route and view.route.is_disabled(version):
        raise disabled(contract)
    return Plan.only(contract)


def renewed(plan: Plan, choice: Choice | None, keep_assigned: bool, in_chat: bool) -> Plan:
    """The plan under the route as it is now, which may have changed while the call waited."""
    own = (plan.contract,) if keep_assigned else ()
    if choice is None or plan.relied_on is None:
        return replace(plan, versions=own)
    if plan.contract.version in choice.weights:
        own = (plan.contract,)
    others = _fallbacks(choice, plan.contract, plan.relied_on, in_chat)
    return replace(plan, versions=(*own, *others), stable=choice.known.version)


def changed(contract: Contract) -> Refusal:
    """Tells a session of the version that has replaced the one that it was shown."""
    return Refusal(
        Code.INVALID_ARGUMENTS,
        Stage.VALIDATE,
        f"{contract.name} has changed since this session was shown it, so the call was not run. "
        f"Check the arguments against version {contract.version}, then call it again. Its "
        f"description is: {contract.description}",
        details={"input_schema": contract.input_schema},
    )


def disabled(contract: Contract) -> Refusal:
    message = f"An operator has switched {contract} off."
    return Refusal(Code.UNAVAILABLE, Stage.ROUTE, message, advice="Nothing was done.")


def _serves(contract: Contract, known: Contract, replaced: Contract | None) -> bool:
    """Beside a stand-in, callers may know either it or the version that it replaces."""
    return contract is known or (
        compatible(known, contract) and compatible(replaced or known, contract)
    )


def _fallbacks(
    choice: Choice, assigned: Contract, relied_on: Contract, in_chat: bool
) -> list[Contract]:
    """The stable version comes first."""
    found = [
        other
        for version in choice.weights
        if version != assigned.version
        and _may_replace(other := choice.view.contracts[version], relied_on, choice)
        and other.needs_confirmation(in_chat=in_chat)
        <= assigned.needs_confirmation(in_chat=in_chat)
    ]
    found.sort(key=lambda other: other is not choice.known)
    return found


def _may_replace(other: Contract, relied_on: Contract, choice: Choice) -> bool:
    if compatible(relied_on, other):
        return True
    # A caller that knows a compatible change of the stable version does without its additions.
    steps_back = other is choice.known and compatible(other, relied_on)
    return steps_back and not riskier(other.effect, relied_on.effect)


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
