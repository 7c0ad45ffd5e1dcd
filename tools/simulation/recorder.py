"""A durable skill's connection to its gateway, which can break before or after a request."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from skillway.authoring.durable import Interrupted
from skillway.authoring.workflow import NestedCall
from skillway.contracts.errors import Refusal
from skillway.contracts.replay import StepAnswer
from skillway.gateway.access.nesting import Parent
from skillway.gateway.fronts.gate import Gate, Operation, Rule, TurnedAway
from skillway.gateway.jobs.durable_steps import RunOver
from skillway.gateway.jobs.scheduler import Scheduler
from tools.simulation.world import World

T = TypeVar("T")

_STEP = Operation("Step", Rule.CALLER_OR_SKILL)
_BREAKS = 0.01


@dataclass(frozen=True, slots=True)
class SimulatedRecorder:
    _world: World
    # Starts a task of the gateway's.
    _spawn: Callable[[Any], asyncio.Task[Any]]
    _gate: Gate
    _scheduler: Scheduler
    _token: str

    async def step(self, call: NestedCall) -> StepAnswer:
        return await self._ask(lambda by: self._scheduler.step(by, call.skill, call.arguments_json))

    async def register(self, compensations: Sequence[NestedCall]) -> None:
        calls = [(call.skill, call.arguments_json) for call in compensations]
        await self._ask(lambda by: self._scheduler.register(by, calls, failed=False))

    async def acknowledge(self) -> None:
        await self.register(())

    async def fail(self) -> None:
        await self._ask(lambda by: self._scheduler.register(by, (), failed=True))

    async def _ask(self, work: Callable[[Parent], Awaitable[T]]) -> T:
        await self._travel()
        serving = self._spawn(self._serve(work))
        try:
            await asyncio.wait([serving])
        finally:
            serving.cancel()
        await self._travel()
        if serving.cancelled() or not (answers := serving.result()):
            raise Interrupted
        return answers[0]

    async def _serve(self, work: Callable[[Parent], Awaitable[T]]) -> list[T]:
        """Empty if the request is refused, or its run has been halted."""
        try:
            async with self._gate.admit(
                _STEP, {"authorization": f"Bearer {self._token}"}.get
            ) as by:
                return [await work(by.identity.parent)]
        except (Refusal, RunOver, TurnedAway):
            return []

    async def _travel(self) -> None:
        await asyncio.sleep(self._world.latency())
        if not self._world.history.calm and self._world.chance(_BREAKS):
            self._world.note("a durable skill's request to its gateway breaks")
            raise Interrupted
