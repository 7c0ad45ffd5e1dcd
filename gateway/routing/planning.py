"""Decides which version takes a call, and which may take it instead. No I/O.

A call goes only to a version that it named, that has weight, or that stands in. Among those, it
gets one that would break callers of the stable version only if it asked for it or was shown it. A
plan remembers what its caller knows, so that the same holds when it is renewed before a retry.
"""

from random import Random

from msgspec import Struct
from msgspec.structs import replace

from skillway.contracts.contract import Contract, riskier
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.rollout import Rollout
from skillway.contracts.route import Weights
from skillway.discovery.snapshot import SkillView, compatible
from skillway.gateway.arguments import shown_schema
from skillway.gateway.calls.plan import Draw, Plan
from skillway.gateway.routing.choice import Choice, no_such_version
from skillway.gateway.routing.split import draw_version, draws_canary
from skillway.gateway.store.sessions import Pin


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
    relied_on = _relied_on(choice, contract, pinned)
    sent_back = bool(drawing.side and drawing.side.sent_back and contract is choice.known)
    revision = None if choice.named or sent_back else revision
    how = Draw(revision, pinned, choice.named, drawing.unit, drawing.in_session, sent_back)
    if not (versions := choice.planned.get(key := (version, pinned, in_chat))):
        versions = choice.planned[key] = order_of_trying(choice, contract, pinned, in_chat)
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


def order_of_trying(
    choice: Choice, assigned: Contract, pinned: bool, in_chat: bool
) -> tuple[Contract, ...]:
    """The assigned version, and then those that may take its call instead."""
    relied_on = _relied_on(choice, assigned, pinned)
    return assigned, *_fallbacks(choice, assigned, relied_on, in_chat)


def _relied_on(choice: Choice, assigned: Contract, pinned: bool) -> Contract:
    return assigned if pinned else choice.replaced or choice.known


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
    version = draw(choice, choice.drawable, drawing.unit, random)
    return version, choice.revision_if_fair(choice.drawable), False


def side_version(rollout: Rollout, side: Side) -> str:
    return rollout.canary if side.canary else rollout.stable


def plan_named(view: SkillView, version: str) -> Plan:
    contract = view.contracts.get(version)
    if contract is None:
        raise no_such_version(view, version)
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


def changed(contract: Contract, by_model: bool) -> Refusal:
    """Tells a session of the version that has replaced the one that it was shown."""
    return Refusal(
        Code.INVALID_ARGUMENTS,
        Stage.VALIDATE,
        f"{contract.name} has changed since this session was shown it, so the call was not run. "
        f"Check the arguments against version {contract.version}, then call it again. Its "
        f"description is: {contract.description}",
        details={"input_schema": shown_schema(contract) if by_model else contract.input_schema},
    )


def disabled(contract: Contract) -> Refusal:
    message = f"An operator has switched {contract} off."
    return Refusal(Code.UNAVAILABLE, Stage.ROUTE, message, advice="Nothing was done.")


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


def _may_replace(other: Contract, relied_on: Contract, choice: Choice) -> bool:
    if compatible(relied_on, other):
        return True
    # A caller that knows a compatible change of the stable version does without its additions.
    steps_back = other is choice.known and compatible(other, relied_on)
    return steps_back and not riskier(other.effect, relied_on.effect)
