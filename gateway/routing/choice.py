"""Which versions are open to a request, under a route as it is now. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

from skillway.contracts.contract import Contract, Effect
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.rollout import Rollout
from skillway.contracts.route import Route, Weights
from skillway.contracts.versions import base_of, is_major, is_version, major_of
from skillway.discovery.snapshot import SkillView, compatible
from skillway.gateway.routing.stand_in import StandIn
from skillway.gateway.store.sessions import Pin

# What is left to the stable version for the callers who get a canary first: it is their fallback.
_TRACE_OF_WEIGHT = 1e-9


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

    @cached_property
    def planned(self) -> dict[tuple[str, bool, bool], tuple[Contract, ...]]:
        """Where `plan_call` keeps the order of versions that it has worked out."""
        return {}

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

    def revision_if_fair(self, among: Weights) -> int | None:
        """The route's revision, if a draw among these could give every weighted version."""
        fair = among.keys() == self.route.weights.keys() and not self.replaced
        return self.route.revision if fair else None

    def misleads(self, pin: Pin | None) -> bool:
        return pin is not None and pin.version in self.incompatible and not self.holds(pin)

    def holds(self, pin: Pin | None) -> bool:
        """A pin is void once its version has been without weight."""
        if pin is None or pin.version not in self.weights:
            return False
        since, rollout = self.route.weighted_since, self.rollout
        # A pin from before the rollout would keep a session from its side, or from going first.
        if rollout and pin.version == rollout.stable and (rollout.size > 1 or rollout.first):
            return pin.revision >= since.get(rollout.canary, rollout.step_revision)
        return pin.revision >= since.get(pin.version, 0)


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
    if previous and asked not in (None, major_of(previous.version), base_of(previous.version)):
        previous = None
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


def _serves(contract: Contract, known: Contract, replaced: Contract | None) -> bool:
    """Beside a stand-in, callers may know either it or the version that it replaces."""
    return contract is known or (
        compatible(known, contract) and compatible(replaced or known, contract)
    )


def _previous(view: SkillView, route: Route) -> Contract | None:
    rollout = route.rollout
    if not (rollout and rollout.watch_until) or route.is_disabled(rollout.stable):
        return None
    previous = view.contracts.get(rollout.stable)
    if previous is None or previous.confirm or route.is_disabled(route.stable):
        return None
    return previous if previous.effect == view.stable.effect == Effect.READ else None


def _asked_for(view: SkillView, route: Route, weights: Weights, major: str) -> Weights:
    """Those of a major version, or the builds of an exact one."""
    if is_version(major):
        if builds := {v: weight for v, weight in weights.items() if base_of(v) == major}:
            return builds
        raise no_such_version(view, major)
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
    raise no_such_version(view, f"{major}.x")


def no_such_version(view: SkillView, version: str) -> Refusal:
    state = "is not registered, or is retired" if is_version(version) else "has no weight"
    message = f"{view.name} {version} {state}. Its versions are {', '.join(view.contracts)}."
    return Refusal(Code.UNKNOWN_SKILL, Stage.ROUTE, message)


def _unrouted(view: SkillView) -> Refusal:
    return Refusal(
        Code.UNAVAILABLE,
        Stage.ROUTE,
        f"{view.name} is not available, since none of its versions has been given traffic. An "
        f"operator can set the weight of {view.stable.version} to 100.",
        retryable=True,
    )
