"""The catalogue as one caller may see it, and the version that each request gets."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from random import Random

from msgspec.structs import replace

from skillway.contracts.contract import Contract, Effect
from skillway.contracts.errors import TRY_AGAIN, Code, Refusal, Stage
from skillway.contracts.limits import KIB
from skillway.contracts.versions import is_version, major_of
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.snapshot import SkillView
from skillway.gateway.access import rules
from skillway.gateway.access.identity import Identity
from skillway.gateway.calls.call import Call, Requester
from skillway.gateway.calls.plan import Draw, Plan
from skillway.gateway.routing.planning import (
    Choice,
    changed,
    choice_for,
    plan_call,
    plan_named,
    renewed,
)
from skillway.gateway.routing.split import draw_version
from skillway.gateway.routing.stand_in import StandIn, stand_in
from skillway.gateway.routing.suggestions import Suggestions
from skillway.gateway.store.approvals import HeldCall
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.sessions import Pin, Sessions
from skillway.gateway.upstream.balancer import Balancer

# Told of each session's new pins, by skill.
PinListener = Callable[[Mapping[str, Pin]], None]


class Router:
    """Reads the snapshot and a session's pins, and leaves the decision to `planning`."""

    def __init__(
        self,
        catalogue: Catalogue,
        balancer: Balancer,
        sessions: Sessions,
        on_pinned: PinListener,
        random: Random,
    ) -> None:
        self._catalogue = catalogue
        self._balancer = balancer
        self._sessions = sessions
        self._on_pinned = on_pinned
        self._random = random
        self._choices: dict[str, Choice] = {}
        self._suggestions = Suggestions()

    @property
    def listing_bytes(self) -> int:
        """Roughly, for a listing of every skill."""
        return len(self._catalogue.snapshot) * KIB

    def visible(self, identity: Identity) -> list[SkillView]:
        """The skills that the identity may call, by name."""
        snapshot = self._catalogue.snapshot
        return [snapshot[name] for name in sorted(snapshot) if name in identity.grants.skills]

    def offered(self, identity: Identity) -> list[SkillView]:
        """Those of them that a model may be shown."""
        return [view for view in self.visible(identity) if self.is_offered(view)]

    def is_offered(self, view: SkillView) -> bool:
        """Not internal, switched off, without a route, or without any instance left."""
        try:
            choice = self._choice(view, None)
        except Refusal:
            return False
        return not view.internal and any(view.instances[v] for v in choice.unpinned)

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

    async def show(self, requester: Requester, views: Iterable[SkillView]) -> list[Contract]:
        """The contracts of offered skills to show this requester. Its session is pinned to them."""
        choices = [self._choice(view, None) for view in views if self.is_offered(view)]
        key = requester.session_key
        if key is None:
            return [c.view.contracts[_unsplit_version(c)] for c in choices]
        self._sessions.touch(key)
        pins: dict[str, Pin] = {}
        if split := [choice for choice in choices if choice.goes_by_pins]:
            try:
                pinning = self._pin(key, split, pins)
                needed = any(choice.incompatible for choice in split)
                await (pinning if needed else self._sessions.briefly(pinning))
            except StoreDown:
                # Its calls would go by an earlier pin, which may be to another version.
                choices = [choice for choice in choices if not choice.needs_pins]
        return [
            plan_call(c, key, pins.get(c.view.name), False, self._random).contract for c in choices
        ]

    async def plan(self, call: Call) -> Plan:
        requester = call.requester
        parent = requester.identity.parent
        view = self.find(requester.identity, call.skill, for_model=call.written_by_model)
        if call.approved:
            return self._plan_approved(view, call.approved)
        asked = call.asked_version
        if asked and "." in asked and is_version(asked):
            return plan_named(view, asked)
        choice, key, pin = self._choice(view, asked), requester.session_key, None
        if key:
            self._sessions.touch(key)
            # What a session's model was shown does not change what a skill was written against.
            if choice.goes_by_pins and not parent:
                needed = bool(choice.incompatible) or not view.only_reads
                choice, pin = await self._pinned(call, key, needed)
        return plan_call(choice, key, pin, call.unconfirmed_chat, self._random)

    def renew(self, call: Call, plan: Plan, *, sent: bool) -> Plan:
        """The plan for the next attempt. `sent` says whether there has been one."""
        view = self._catalogue.snapshot.get(call.skill)
        if view is None or view.route is None:
            return plan
        version, choice = plan.contract.version, None
        if plan.relied_on:
            with contextlib.suppress(Refusal):
                choice = self._choice(view, call.asked_version)
        # A change of weights spares the calls that are about to be sent. Disabling spares none.
        keep = (not sent or plan.relied_on is None) and not view.route.is_disabled(version)
        return renewed(plan, choice, keep, call.unconfirmed_chat)

    def may_reach_write(self, call: Call) -> bool:
        """Whether the same call, sent again, could go to a version that must not run twice."""
        view, asked = self._catalogue.snapshot.get(call.skill), call.asked_version
        if view is None or view.route is None:
            return False
        if asked and asked in view.contracts:
            return view.contracts[asked].effect == Effect.WRITE
        # A drained or disabled version may be back by then.
        versions = {v for v in view.route.weights if asked in (None, major_of(v))}
        with contextlib.suppress(Refusal):
            versions.update(self._choice(view, asked).weights)
        return any(c.effect == Effect.WRITE for v, c in view.contracts.items() if v in versions)

    async def _pinned(self, call: Call, key: str, needed: bool) -> tuple[Choice, Pin | None]:
        """The session's pin, and the choice as it is once that has been read."""
        pin, down = None, None
        try:
            reading = self._sessions.pin(key, call.skill)
            pin = await (reading if needed else self._sessions.briefly(reading))
        except StoreDown as error:
            down = error
        choice = self._choice(self.find(call.requester.identity, call.skill), call.asked_version)
        if down and (choice.needs_pins or (choice.incompatible and not choice.view.only_reads)):
            raise down
        if not (pin and choice.misleads(pin) and choice.unpinned):
            return choice, pin
        if pin.revision > choice.route.revision:
            message = f"This gateway does not have the latest route of {call.skill} yet."
            raise Refusal(Code.UNAVAILABLE, Stage.ROUTE, message, advice=TRY_AGAIN, retryable=True)
        version = _unsplit_version(choice)
        await self._sessions.set_pins(key, {call.skill: Pin(version, choice.route.revision)})
        raise changed(choice.view.contracts[version])

    def _choice(self, view: SkillView, asked: str | None) -> Choice:
        standing_in = self.stand_in(view.name)
        if asked or standing_in:
            return choice_for(view, asked, standing_in, self._catalogue.contracts_of(view.name))
        choice = self._choices.get(view.name)
        if choice is None or choice.view is not view:
            registered = self._catalogue.contracts_of(view.name)
            choice = self._choices[view.name] = choice_for(view, None, None, registered)
        return choice

    async def _pin(self, key: str, choices: list[Choice], pins: dict[str, Pin]) -> None:
        """Fills `pins` only with what is stored, since calls will go by the store."""
        pins |= await self._sessions.pins(key)
        fresh = {
            c.view.name: Pin(
                draw_version(c.weights, c.view.name, key, self._random), c.route.revision
            )
            for c in choices
            if not c.holds(pin := pins.get(c.view.name)) and (len(c.weights) > 1 or c.misleads(pin))
        }
        if fresh:
            await self._sessions.set_pins(key, fresh)
            pins |= fresh
            self._on_pinned(fresh)

    def _plan_approved(self, view: SkillView, held: HeldCall) -> Plan:
        asked = held.asked_version
        with contextlib.suppress(Refusal):
            plan = plan_named(view, held.version)
            is_open = asked == held.version or held.version in self._choice(view, asked).weights
            if is_open and plan.contract.digest == held.digest:
                return replace(plan, draw=Draw(held.drawn_at, named=held.drawn_at is None))
        message = f"{held.skill} {held.version} was withdrawn, so this approval is void. Ask again."
        raise Refusal(Code.CONFLICT, Stage.CONFIRM, message)

    def _suggestion(self, identity: Identity, skill: str, for_model: bool) -> str:
        snapshot, allowed = self._catalogue.snapshot, identity.grants.skills
        return self._suggestions.hint(snapshot, allowed, skill, for_model=for_model)


def _unsplit_version(choice: Choice) -> str:
    known = choice.known.version
    return known if known in choice.unpinned else next(iter(choice.unpinned))
