"""The catalogue as one caller may see it, and the version that each request gets."""

import asyncio
import contextlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from random import Random

from msgspec import convert
from msgspec.structs import replace

from skillway.clock import Clock
from skillway.contracts.contract import Contract, Effect
from skillway.contracts.errors import TRY_AGAIN, Code, Refusal, Stage
from skillway.contracts.limits import KIB
from skillway.contracts.rollout import Source
from skillway.contracts.versions import base_of, is_version, major_of
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.snapshot import SkillView
from skillway.gateway.access import rules
from skillway.gateway.access.identity import NOBODY, Identity
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.calls.call import Call, Requester
from skillway.gateway.calls.plan import Draw, Plan
from skillway.gateway.capacity.memo import Memo
from skillway.gateway.routing.choice import Choice, choice_for, no_such_version, sole_version
from skillway.gateway.routing.pinning import Pinning
from skillway.gateway.routing.planning import (
    Drawing,
    Side,
    changed,
    disabled,
    plan_call,
    plan_named,
    renewed,
)
from skillway.gateway.routing.shares import Shares, shares_of
from skillway.gateway.routing.stand_in import StandIn, stand_in
from skillway.gateway.routing.suggestions import Suggestions
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.held_call import HeldCall
from skillway.gateway.store.sessions import Pin
from skillway.gateway.upstream.balancer import Balancer

SIDE_BY_SIDE_SECONDS = 0.5
# For each skill in an `Offered`, which only refers to the catalogue's own objects.
_OFFERED_BYTES = 100


@dataclass(frozen=True, slots=True)
class Offered:
    """By name, in order. All callers with the same skills share it."""

    views: Mapping[str, SkillView]
    stable: Mapping[str, Contract]
    # Whether any of them has `requires`.
    needs_context: bool


class Withheld(Enum):
    """Why no model is offered a skill, whoever its caller is."""

    INTERNAL = auto()
    NO_ROUTE = auto()
    DISABLED = auto()
    NO_INSTANCE = auto()


class Router:
    """Reads the snapshot and a session's pins, and leaves the decision to `planning`."""

    def __init__(
        self,
        catalogue: Catalogue,
        balancer: Balancer,
        pinning: Pinning,
        clock: Clock,
        random: Random,
    ) -> None:
        self._catalogue = catalogue
        self._balancer = balancer
        self._pinning = pinning
        self._clock = clock
        self._random = random
        self._choices: dict[str, Choice] = {}
        self._suggestions = Suggestions()
        self._offered: Memo[Offered] = Memo(balancer, lambda o: len(o.views) * _OFFERED_BYTES)
        self._alike: Memo[dict[str, tuple[SkillView, Contract]]] = Memo(balancer)

    @property
    def listing_bytes(self) -> int:
        """Roughly, for a listing of every skill."""
        return len(self._catalogue.snapshot) * KIB

    def visible(self, identity: Identity) -> list[SkillView]:
        """The skills that the identity may call, by name."""
        snapshot = self._catalogue.snapshot
        return [snapshot[name] for name in sorted(snapshot) if name in identity.grants.skills]

    def offered(self, identity: Identity) -> Offered:
        """Those of them that a model may be shown."""

        def find() -> Offered:
            views = {view.name: view for view in self.visible(identity) if self.is_offered(view)}
            stable = {name: view.stable for name, view in views.items()}
            return Offered(views, stable, any(contract.requires for contract in stable.values()))

        return self._offered.get(identity.grants.skills.expression, find)

    def is_offered(self, view: SkillView) -> bool:
        return self.withheld(view) is None

    def withheld(self, view: SkillView) -> Withheld | None:
        """Why no model may be shown the skill, or None if one may."""
        if view.internal:
            return Withheld.INTERNAL
        try:
            choice = self._choice(view, None)
        except Refusal:
            return Withheld.NO_ROUTE
        if not choice.unpinned:
            return Withheld.DISABLED
        return None if any(view.instances[v] for v in choice.unpinned) else Withheld.NO_INSTANCE

    def is_drawn(self, identity: Identity, view: SkillView) -> bool:
        """Whether chance decides the version that a new session of this identity is shown."""
        if not self.is_offered(view):
            return False
        return len(self._choice(view, None, identity).weights) > 1 and not _goes_first(
            identity, view
        )

    def shares(self, view: SkillView) -> Shares:
        try:
            return shares_of(self._choice(view, None), self._balancer)
        except Refusal:
            return Shares()

    def stand_in(self, skill: str) -> StandIn | None:
        drained_at = self._balancer.drains.of(skill)
        view = self._catalogue.snapshot.get(skill) if drained_at else None
        return stand_in(view, drained_at, self._balancer.healthy) if view else None

    def stand_ins(self) -> dict[str, StandIn]:
        skills = sorted(self._balancer.drains.by_skill)
        return {skill: found for skill in skills if (found := self.stand_in(skill))}

    def find(self, identity: Identity, skill: str, *, for_model: bool = False) -> SkillView:
        if skill not in identity.grants.skills:
            raise rules.not_allowed(identity, skill, self._suggestion(identity, skill, for_model))
        view = self._catalogue.snapshot.get(skill)
        if view is None or (for_model and view.internal):
            hint = self._suggestion(identity, skill, for_model)
            raise Refusal(
                Code.UNKNOWN_SKILL, Stage.ROUTE, f"There is no skill {skill[:80]!r}.{hint}"
            )
        return view

    async def show(
        self, requester: Requester, views: Iterable[SkillView], pinning: Pinning | None = None
    ) -> list[Contract]:
        """The contracts of offered skills to show this requester. Its session is pinned to them.

        For a dry run, pass a `pinning` that stores nothing.
        """
        alike, shown, others = self._alike.get(None, dict), dict[str, Contract | None](), []
        for view in views:
            known = alike.get(view.name)
            if known and known[0] is view:
                shown[view.name] = known[1]
            elif self.is_offered(view):
                choice = self._choice(view, None, requester.identity)
                if choice.goes_by_pins or choice.rollout:
                    others.append(choice)
                    shown[view.name] = None
                else:
                    # Every requester is shown the same.
                    shown[view.name] = contract = view.contracts[_unsplit_version(choice)]
                    alike[view.name] = view, contract
        by_session = await self._show(requester, others, pinning or self._pinning)
        shown |= {contract.name: contract for contract in by_session}
        return [contract for contract in shown.values() if contract is not None]

    async def _show(
        self, requester: Requester, choices: list[Choice], pinning: Pinning
    ) -> list[Contract]:
        key = requester.session_key
        if key is None:
            return [c.view.contracts[_unsplit_version(c)] for c in choices]
        pinning.touch(key)
        pins: dict[str, Pin] = {}
        if split := [c for c in choices if c.goes_by_pins and not _draws_alone(requester, c)]:
            try:
                pins = await pinning.pin_all(key, split)
            except StoreDown:
                # Its calls would go by an earlier pin, which may be to another version.
                choices = [choice for choice in choices if not choice.needs_pins]
        return [
            plan_call(c, Drawing(key, True, pins.get(c.view.name)), False, self._random).contract
            if c.goes_by_pins and not _draws_alone(requester, c)
            else c.view.contracts[_unsplit_version(c)]
            for c in choices
        ]

    async def plan(self, call: Call, call_id: str) -> Plan:
        requester, asked = call.requester, call.asked_version
        identity, parent = requester.identity, requester.identity.parent
        view = self.find(identity, call.skill, for_model=call.written_by_model)
        if call.job and call.job.version:
            return self._plan_kept(view, call, call.job.version, call.job.draw)
        if call.approved:
            return self._plan_approved(view, call.approved, identity)
        if asked and (version := self._sole_version(call, view, asked)):
            return plan_named(view, version)
        choice, pin, side = self._choice(view, asked, identity), None, None
        key = None if _draws_alone(requester, choice) else requester.session_key
        if key:
            self._pinning.touch(key)
            side = await self._pinning.side(key, choice) if choice.rollout else None
            # What a session's model was shown does not change what a skill was written against.
            if choice.goes_by_pins and not parent:
                needed = bool(choice.incompatible) or not view.only_reads
                choice, pin = await self._pinned(call, key, needed)
        if (rollout := choice.rollout) is None:
            return plan_call(
                choice, Drawing(key, bool(key), pin), call.unconfirmed_chat, self._random
            )
        if parent and rollout.id in parent.sides:
            side = _workflows_side(choice, parent.sides[rollout.id], side)
        unit = key or (parent.root_id if parent else call_id if view.stable.depends_on else None)
        plan = plan_call(
            choice, Drawing(unit, bool(key), pin, side), call.unconfirmed_chat, self._random
        )
        if parent and rollout.id and len(choice.weights) > 1:
            parent.sides.setdefault(rollout.id, plan.contract.version == rollout.canary)
        return plan

    def renew(self, call: Call, plan: Plan, *, sent: bool) -> Plan:
        """The plan for the next attempt. `sent` says whether there has been one."""
        view = self._catalogue.snapshot.get(call.skill)
        if view is None or view.route is None:
            return plan
        version, choice = plan.contract.version, None
        if plan.relied_on:
            with contextlib.suppress(Refusal):
                choice = self._choice(view, call.asked_version, call.requester.identity)
        # A change of weights spares the calls that are about to be sent. Disabling spares none.
        keep = (not sent or plan.relied_on is None) and not view.route.is_disabled(version)
        return renewed(plan, choice, keep, call.unconfirmed_chat)

    def may_reach_write(self, call: Call) -> bool:
        """Whether the same call, sent again, could go to a version that must not run twice."""
        view, asked = self._catalogue.snapshot.get(call.skill), call.asked_version
        if view is None or view.route is None:
            return False
        if asked and (sole := self._sole_version(call, view, asked)) and sole in view.contracts:
            return view.contracts[sole].effect == Effect.WRITE
        # A drained or disabled version may be back by then.
        versions = {v for v in view.route.weights if asked in (None, major_of(v), base_of(v))}
        with contextlib.suppress(Refusal):
            versions.update(self._choice(view, asked, call.requester.identity).weights)
        return any(c.effect == Effect.WRITE for v, c in view.contracts.items() if v in versions)

    async def _pinned(self, call: Call, key: str, needed: bool) -> tuple[Choice, Pin | None]:
        """The session's pin, and the choice as it is once that has been read."""
        pin, down = None, None
        try:
            pin = await self._pinning.pin(key, call.skill, needed=needed)
        except StoreDown as error:
            down = error
        identity = call.requester.identity
        choice = self._choice(self.find(identity, call.skill), call.asked_version, identity)
        if down and (choice.needs_pins or (choice.incompatible and not choice.view.only_reads)):
            raise down
        if not (pin and choice.misleads(pin) and choice.unpinned):
            return choice, pin
        if abs(pin.revision) > choice.route.revision:
            message = f"This gateway does not have the latest route of {call.skill} yet."
            raise Refusal(Code.UNAVAILABLE, Stage.ROUTE, message, advice=TRY_AGAIN, retryable=True)
        version = _unsplit_version(choice)
        # The old pin stays a moment, so that calls which the model made beside this one meet it.
        left = (call.requester.deadline or math.inf) - self._clock.time()
        await asyncio.sleep(min(SIDE_BY_SIDE_SECONDS, left / 2))
        await self._pinning.repin(key, choice, version)
        raise changed(choice.view.contracts[version], call.written_by_model)

    def _sole_version(self, call: Call, view: SkillView, asked: str) -> str | None:
        """None unless the call has named one version, and nothing is left to draw."""
        if not ("." in asked and is_version(asked)):
            return None
        if call.own_purpose is Purpose.REPLAY:
            return asked
        return sole_version(view, asked, self.stand_in(view.name))

    def _choice(self, view: SkillView, asked: str | None, identity: Identity = NOBODY) -> Choice:
        standing_in, first = self.stand_in(view.name), _goes_first(identity, view)
        if asked or standing_in or first:
            registered = self._catalogue.contracts_of(view.name)
            return choice_for(view, asked, standing_in, registered, first)
        choice = self._choices.get(view.name)
        if choice is None or choice.view is not view:
            registered = self._catalogue.contracts_of(view.name)
            choice = self._choices[view.name] = choice_for(view, None, None, registered)
        return choice

    def _plan_kept(
        self, view: SkillView, call: Call, version: str, draw: Mapping[str, object] | None
    ) -> Plan:
        """A job stays on its version while that serves, and then moves to a compatible one."""
        own, asked = self._catalogue.contract(view.name, version), call.asked_version
        if own is None:
            raise no_such_version(view, version)
        choice = None
        if not (asked and self._sole_version(call, view, asked)):
            with contextlib.suppress(Refusal):
                choice = self._choice(view, asked, call.requester.identity)
        drawn = convert(draw, Draw) if draw else Draw(None)
        rollout = view.route.rollout if view.route and view.route.canary else None
        plan = Plan(own, (own,), drawn, version, own if choice else None, rollout=rollout)
        enabled = not (view.route and view.route.is_disabled(version))
        open_to_it = renewed(plan, choice, enabled, call.unconfirmed_chat).versions
        if not (versions := tuple(c for c in open_to_it if c.durable == own.durable)):
            raise disabled(own)
        chosen = next(filter(self._balancer.healthy, versions), versions[0])
        drawn = drawn if chosen is own else Draw(None)
        others = (contract for contract in versions if contract is not chosen)
        return replace(plan, contract=chosen, versions=(chosen, *others), draw=drawn)

    def _plan_approved(self, view: SkillView, held: HeldCall, identity: Identity) -> Plan:
        asked = held.asked_version
        with contextlib.suppress(Refusal):
            plan = plan_named(view, held.version)
            sole = (
                asked and is_version(asked) and sole_version(view, asked, self.stand_in(view.name))
            )
            is_open = held.version in (
                [sole] if sole else self._choice(view, asked, identity).weights
            )
            if is_open and plan.contract.digest == held.digest:
                return replace(plan, draw=Draw(held.drawn_at, named=held.drawn_at is None))
        message = (
            f"{held.skill} {held.version} is out of service, so this approval is void. Ask again."
        )
        raise Refusal(Code.CONFLICT, Stage.CONFIRM, message)

    def _suggestion(self, identity: Identity, skill: str, for_model: bool) -> str:
        snapshot, allowed = self._catalogue.snapshot, identity.grants.skills
        return self._suggestions.hint(snapshot, allowed, skill, for_model=for_model)


def _draws_alone(requester: Requester, choice: Choice) -> bool:
    """Otherwise a whole application that names no session would be one sample."""
    return requester.implicit_session and choice.reads_alike


def _goes_first(identity: Identity, view: SkillView) -> bool:
    rollout = view.route.rollout if view.route else None
    if not (rollout and rollout.first and rollout.active and rollout.source is Source.FIRST):
        return False
    names = {f"caller:{identity.caller}", *(f"role:{role}" for role in identity.grants.roles)}
    return not names.isdisjoint(rollout.first) or (
        identity.user is not None and f"user:{identity.user}" in rollout.first
    )


def _workflows_side(choice: Choice, on_canary: bool, sessions: Side | None) -> Side:
    if sessions and sessions.canary == on_canary:
        return sessions
    return Side(on_canary, choice.revision_if_fair(choice.weights))


def _unsplit_version(choice: Choice) -> str:
    if (
        choice.rollout
        and choice.rollout.source is Source.FIRST
        and choice.rollout.canary in choice.drawable
    ):
        return choice.rollout.canary
    known = choice.known.version
    return known if known in choice.unpinned else next(iter(choice.unpinned))
