"""Keeps a session on the versions that it was shown, and on one side of each rollout."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from random import Random

from skillway.gateway.routing.choice import Choice
from skillway.gateway.routing.planning import Side, draw, side_version
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.sent_back import SentBack
from skillway.gateway.store.sessions import Pin, Sessions

# Told of each session's new pins, by skill.
PinListener = Callable[[Mapping[str, Pin]], None]

SENT_BACK = Side(canary=False, sent_back=True)
_CANARY, _STABLE = "canary", "stable"


class Pinning:
    """A rollout of several skills has a pin of its own, which holds a side and its step."""

    def __init__(
        self, sessions: Sessions, sent_back: SentBack, on_pinned: PinListener, random: Random
    ) -> None:
        self._sessions = sessions
        self._sent_back = sent_back
        self._on_pinned = on_pinned
        self._random = random

    def touch(self, key: str) -> None:
        self._sessions.touch(key)

    async def pin(self, key: str, skill: str, *, needed: bool) -> Pin | None:
        """Raises `StoreDown`, and unless it is `needed` also if the store is slow."""
        return await self._sessions.pin(key, skill, needed=needed)

    async def repin(self, key: str, choice: Choice, version: str) -> None:
        await self._sessions.set_pins(key, {choice.view.name: Pin(version, choice.route.revision)})

    async def side(self, key: str, choice: Choice) -> Side | None:
        """In the choice's rollout, if the session is on one."""
        if await self._sent_back.has((choice.route.rollout_id, key)):
            return SENT_BACK
        if name := _group_name(choice):
            with contextlib.suppress(StoreDown):
                return _side_of(await self.pin(key, name, needed=False), choice)
        return None

    async def pin_all(self, key: str, choices: Sequence[Choice]) -> dict[str, Pin]:
        """By skill, the pins that the session's calls will go by. Raises `StoreDown`."""
        pinning = self._pin_all(key, choices)
        needed = any(choice.incompatible for choice in choices)
        return await (pinning if needed else self._sessions.briefly(pinning))

    async def _pin_all(self, key: str, choices: Sequence[Choice]) -> dict[str, Pin]:
        pins, fresh, noted = await self._sessions.pins(key), dict[str, Pin](), dict[str, Pin]()
        for choice in choices:
            skill, rollout, group = choice.view.name, choice.rollout, _group_name(choice)
            pin, side = pins.get(skill), _side_of(pins.get(group) or fresh.get(group), choice)
            if rollout and await self._sent_back.has((choice.route.rollout_id, key)):
                side, pin = SENT_BACK, None if pin and pin.version == rollout.canary else pin
            if choice.holds(pin):
                continue
            if len(choice.weights) == 1 and not choice.misleads(pin):
                if not (pin and pin.version in choice.weights):
                    noted[skill] = Pin.only_shown(next(iter(choice.weights)), choice.route.revision)
                continue
            if side and rollout and side_version(rollout, side) in choice.weights:
                fresh[skill] = Pin(
                    side_version(rollout, side), side.revision or choice.route.revision
                )
                continue
            fresh[skill] = Pin(
                draw(choice, choice.weights, key, self._random), choice.route.revision
            )
            if group and rollout:
                on_canary = fresh[skill].version == rollout.canary
                fresh[group] = Pin(_CANARY if on_canary else _STABLE, rollout.step)
        if fresh or noted:
            await self._sessions.set_pins(key, fresh | noted)
        if fresh:
            self._on_pinned(fresh)
        return pins | fresh


def _group_name(choice: Choice) -> str:
    """No skill's name has a space."""
    rollout = choice.rollout
    return f"rollout {rollout.id}" if rollout and rollout.size > 1 and rollout.weight else ""


def _side_of(pin: Pin | None, choice: Choice) -> Side | None:
    if pin is None or choice.rollout is None:
        return None
    # A side from an earlier step counts as drawn when the canary first got weight.
    since = choice.route.weighted_since.get(choice.rollout.canary, 0)
    in_this_step = pin.revision == choice.rollout.step
    return Side(pin.version == _CANARY, choice.rollout.step_revision if in_this_step else since)
