"""Decides which version takes a call, and which may take it instead. No I/O.

A call goes only to a version that it named, that has weight, or that stands in. Among those, it
gets one that would break callers of the stable version only if it asked for it or was shown it. A
plan remembers what its caller knows, so that the same holds when it is renewed before a retry.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from random import Random

from msgspec import Struct
from msgspec.structs import replace

from skillway.contracts.contract import Contract, Effect, riskier
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.rollout import Rollout
from skillway.contracts.route import Route, Weights
from skillway.contracts.versions import base_of, is_major, is_version, major_of
from skillway.discovery.snapshot import SkillView, compatible
from skillway.gateway.calls.plan import Draw, Plan
from skillway.gateway.routing.split import draw_version, draws_canary
from skillway.gateway.routing.stand_in import StandIn
from skillway.gateway.store.sessions import Pin

# What is left to the stable version for the callers who get a canary first: it is their fallback.
_TRACE_OF_WEIGHT = 1e-9


class Side(Struct, frozen=True):
    """The side of a rollout that a session or a workflow is on already."""

    canary: bool
    # The revision of this skill's route under which it was drawn, if that counts as a fair draw.
    revision: int | None = None
    sent_back: bool = False


class Drawing(Struct, frozen=True):
    """What is known of a call's session or workflow."""

    unit: str | None = None
    in_session: bool = False
    pin: Pin | None = None
    side: Side | None = None


@dataclass(frozen=True)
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
    # The version before a promotion that is being watched.
    previous: Contract | None = None

    @property
    def rollout(self) -> Rollout | None:
        """The one that is under way."""
        return self.route.rollout if self.route.canary else None

    @cached_property
    def drawable(self) -> Weights:
        """If any of a rollout's skills breaks callers, nobody gets any of its canaries unshown."""
        if self.rollout and self.rollout.breaking and self.rollout.stable in self.unpinned:
            return {self.rollout.stable: 100.0}
        return self.unpinned

    @cached_property
    def reads_alike(self) -> bool:
        """Whether a model reads the same about every weighted version."""
        if self.rollout and (self.rollout.reworded or self.rollout.breaking):
            return False
        contracts = (self.view.contracts[version] for version in self.weights)
        alike = all(not is_reworded(self.known, contract) for contract in contracts)
        return alike and len(self.unpinned) == len(self.weights) > 1 and not self.incompatible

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
    goes_first: bool = False,
) -> Choice:
    """`registered` are the contracts of all versions that a session may have been shown."""
    route = view.route
    if route is None:
        raise _unrouted(view)
    in_force = stand_in.weights if stand_in else route.weights
    if goes_first and route.canary and not stand_in:
        in_force = {route.stable: _TRACE_OF_WEIGHT, route.canary: 100.0}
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
    previous = None if named or stand_in else _previous(view, route)
    return Choice(view, route, enabled, unpinned, known, replaced, named, incompatible, previous)


def is_reworded(one: Contract, other: Contract) -> bool:
    fields = attrgetter("description", "input_schema", "examples")
    return bool(fields(one) != fields(other))


def sole_version(view: SkillView, asked: str, stand_in: StandIn | None) -> str | None:
    """The version that a call gets for naming this one, or None if it is drawn among its builds."""
    builds = [version for version in view.contracts if base_of(version) == asked]
    if view.route is None or builds in ([], [asked]):
        return asked
    if any(version in builds for version in (stand_in or view.route).weights):
        return None
    once_stable = [
        version for version in (*view.route.former, view.route.stable) if version in builds
    ]
    return once_stable[-1] if once_stable else asked if asked in builds else builds[-1]


def draw(choice: Choice, among: Weights, unit: str | None, random: Random) -> str:
    rollout = choice.rollout
    if (
        unit
        and rollout
        and rollout.id
        and rollout.weight
        and among.keys() == {rollout.canary, rollout.stable}
    ):
        return rollout.canary if draws_canary(rollout, unit) else rollout.stable
    return draw_version(among, choice.view.name, unit, random)


def plan_call(choice: Choice, drawing: Drawing, in_chat: bool, random: Random) -> Plan:
    version, revision, pinned = _assign(choice, drawing, random)
    contract = choice.view.contracts[version]
    relied_on = contract if pinned else choice.replaced or choice.known
    sent_back = bool(drawing.side and drawing.side.sent_back and contract is choice.known)
    revision = None if choice.named or sent_back else revision
    how = Draw(revision, pinned, choice.named, drawing.unit, drawing.in_session, sent_back)
    versions = (contract, *_fallbacks(choice, contract, relied_on, in_chat))
    replaced = choice.replaced if contract is choice.known else None
    return Plan(
        contract,
        versions,
        how,
        choice.known.version,
        relied_on,
        replaced,
        choice.rollout,
        choice.previous,
    )


def _assign(choice: Choice, drawing: Drawing, random: Random) -> tuple[str, int | None, bool]:
    """The version, the revision under which it was fairly drawn, and whether a pin gave it."""
    pin, side, rollout = drawing.pin, drawing.side, choice.rollout
    if pin and choice.holds(pin):
        # A session leaves a breaking canary only when it lists its tools again.
        leaves = rollout and side and side.sent_back and not rollout.breaking
        if not leaves or pin.version == choice.known.version:
            return pin.version, pin.revision, True
    if not choice.unpinned:
        raise disabled(choice.known)
    if side and rollout and (version := side_version(rollout, side)) in choice.unpinned:
        return version, side.revision, False
    fair = choice.drawable.keys() == choice.route.weights.keys() and not choice.replaced
    version = draw(choice, choice.drawable, drawing.unit, random)
    return version, choice.route.revision if fair else None, False


def side_version(rollout: Rollout, side: Side) -> str:
    return rollout.canary if side.canary else rollout.stable


def plan_named(view: SkillView, version: str) -> Plan:
    contract = view.contracts.get(version)
    if contract is None:
        raise _no_such_version(view, version)
    if view.route and view.route.is_disabled(version):
        raise disabled(contract)
    rollout = view.route.rollout if view.route and view.route.canary else None
    return replace(Plan.only(contract), rollout=rollout)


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
    return [*found, choice.previous] if choice.previous else found


def _previous(view: SkillView, route: Route) -> Contract | None:
    rollout = route.rollout
    if not (rollout and rollout.watch_until) or route.is_disabled(rollout.stable):
        return None
    previous = view.contracts.get(rollout.stable)
    if previous is None or previous.confirm or route.is_disabled(route.stable):
        return None
    return previous if previous.effect == view.stable.effect == Effect.READ else None


def _may_replace(other: Contract, relied_on: Contract, choice: Choice) -> bool:
    if compatible(relied_on, other):
        return True
    # A caller that knows a compatible change of the stable version does without its additions.
    steps_back = other is choice.known and compatible(other, relied_on)
    return steps_back and not riskier(other.effect, relied_on.effect)


def _asked_for(view: SkillView, route: Route, weights: Weights, major: str) -> Weights:
    """Those of a major version, or the builds of an exact one."""
    if is_version(major):
        if builds := {v: weight for v, weight in weights.items() if base_of(v) == major}:
            return builds
        raise _no_such_version(view, major)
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
