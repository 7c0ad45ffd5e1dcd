"""Runs a durable skill in its author's tests, crashes it between steps, and runs it again."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from skillway.authoring.durable import DurableWorkflow, Interrupted
from skillway.authoring.workflow import NestedCall, Send, Workflow
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Failure
from skillway.contracts.limits import LATE_STEP_SECONDS
from skillway.contracts.replay import StepAnswer, StepNames, departed, patience
from skillway.contracts.result import Result

CrashAfter = int | Literal["every"] | None


@dataclass(slots=True)
class _Step:
    skill: str
    asked_after: float
    outcome: asyncio.Future[Result]
    # The names of the steps that had been asked for when this step ended.
    ended_after: frozenset[str] = frozenset()


@dataclass(slots=True)
class _Record:
    send: Send
    # Takes the number of a step, from 1.
    crashes_after: Callable[[int], bool]
    steps: dict[str, _Step] = field(default_factory=dict)
    compensations: dict[str, NestedCall] = field(default_factory=dict)

    async def make(self, name: str, call: NestedCall) -> Result:
        result = await self.send(call, float("inf"))
        self.steps[name].ended_after = frozenset(self.steps)
        return result


class _Run:
    """Plays the gateway's part in one run, as the workflow's `Recorder`."""

    def __init__(self, record: _Record) -> None:
        self.missing = {name: step.asked_after for name, step in record.steps.items()}
        self.crashed = False
        self.stalled = False
        # The skill of the new step that the run asked for in place of a recorded one.
        self.departed_with: str | None = None
        self.compensations: dict[str, NestedCall] = {}
        self._record = record
        self._names, self._compensation_names = StepNames(), StepNames()
        self._started_at = time.monotonic()
        self._asked = asyncio.Event()
        self._unacknowledged = 0
        self._all_acknowledged = asyncio.Event()
        self._all_acknowledged.set()

    async def step(self, call: NestedCall) -> StepAnswer:
        result = await self._outcome(call)
        # A test's stand-in declares no effect, so any step that may have succeeded counts.
        changed = result.error is None or result.error.code is Code.OUTCOME_UNKNOWN
        if changed:
            self._unacknowledged += 1
            self._all_acknowledged.clear()
        return StepAnswer(result, changed)

    async def register(self, compensations: Sequence[NestedCall]) -> None:
        for call in compensations:
            name = self._compensation_names.next(call.skill, call.arguments_json)
            self.compensations[name] = call
        if not self.missing:
            self._record.compensations |= self.compensations

    async def acknowledge(self) -> None:
        self._unacknowledged -= 1
        if not self._unacknowledged:
            self._all_acknowledged.set()

    async def fail(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LATE_STEP_SECONDS):
                await self._all_acknowledged.wait()

    async def _outcome(self, call: NestedCall) -> Result:
        record, name = self._record, self._names.next(call.skill, call.arguments_json)
        self.missing.pop(name, None)
        self._asked.set()
        self._asked.clear()
        if step := record.steps.get(name):
            result = await asyncio.shield(step.outcome)
            # A replayed error must not end the run before the other branches have caught up.
            await self._catch_up(step.ended_after, None)
            return result
        await self._catch_up(frozenset(self.missing), call.skill)
        record.compensations |= self.compensations
        outcome = asyncio.ensure_future(record.make(name, call))
        record.steps[name] = _Step(call.skill, time.monotonic() - self._started_at, outcome)
        crashes = record.crashes_after(len(record.steps))
        result = await asyncio.shield(outcome)
        if crashes:
            self.crashed = True
            raise Interrupted
        return result

    async def _catch_up(self, names: frozenset[str], new_skill: str | None) -> None:
        """Waits until the run has asked for the named steps again. Stops a run that does not."""
        try:
            while not names.isdisjoint(self.missing):
                async with asyncio.timeout(patience(self.missing)):
                    await self._asked.wait()
        except TimeoutError:
            self.stalled, self.departed_with = True, self.departed_with or new_skill
            raise Interrupted from None


async def rehearse(
    contract: Contract,
    run_once: Callable[[Workflow], Awaitable[str | Failure]],
    send: Send,
    crash_after: CrashAfter,
) -> str | Failure:
    """Returns the outcome that the skill's job would have. Each step runs only once."""
    record = _Record(send, lambda number: crash_after in (number, "every"))
    while True:
        workflow = DurableWorkflow(run := _Run(record), contract.depends_on)
        outcome = await workflow.guard(run_once(workflow))
        if not run.crashed:
            break
    if run.missing and (run.stalled or isinstance(outcome, str)):
        outcome = departed(
            contract.name, record.steps[next(iter(run.missing))].skill, run.departed_with
        )
    else:
        record.compensations |= run.compensations
    results = [(step.skill, await step.outcome) for step in record.steps.values()]
    if isinstance(crash_after, int) and crash_after > len(results):
        raise ValueError(
            f"crash_after is {crash_after}, but {contract.name} made only {len(results)} steps, "
            'so no crash was tested. Give a lower number, or "every".'
        )
    if isinstance(outcome, str):
        return outcome
    undoing = Workflow(send)
    undoing.compensations += record.compensations.values()
    steps = [
        {"skill": name, "outcome": r.error.code if r.error else "success"} for name, r in results
    ]
    report: dict[str, Any] = {"undone": [], "not_undone": []}
    report |= await undoing.undo() | {"steps": steps}
    return replace(outcome, details={**(outcome.details or {}), **report})
