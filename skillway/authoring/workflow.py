"""The calls that one run of a skill makes to others, and how they are undone."""

import asyncio
import concurrent.futures
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from skillway.clock import SYSTEM_CLOCK, Clock
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.limits import COMPENSATION_SECONDS, LATE_STEP_SECONDS
from skillway.contracts.result import CallError, Result

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 1


@dataclass(frozen=True, slots=True)
class NestedCall:
    skill: str
    arguments_json: str
    compensation: bool = False


# Takes the call, and the Unix time at which to give up.
Send = Callable[[NestedCall, float], Awaitable[Result]]


class Workflow:
    """Makes a skill's nested calls, and runs their compensations if the skill fails."""

    def __init__(
        self, send: Send | None = None, deadline: float = 0, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self._send = send
        self._deadline = deadline
        self._clock = clock
        self._loop = asyncio.get_running_loop() if send else None
        self._steps: list[tuple[str, asyncio.Task[Result]]] = []
        self.compensations: list[NestedCall] = []
        self._ended = False

    def invoke(self, name: str, arguments: Mapping[str, Any]) -> Any:
        if self._loop is None:
            raise undeclared(name)
        step = self._step(name, to_json(arguments).decode())
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return _wait_in_thread(step, self._loop)
        return step

    def compensate(self, name: str, arguments: Mapping[str, Any]) -> None:
        self.compensations.append(NestedCall(name, to_json(arguments).decode(), True))

    @property
    def in_doubt(self) -> bool:
        """Whether any step has an unknown outcome, and so may have taken effect."""
        return any(_outcome(task) == Code.OUTCOME_UNKNOWN for _, task in self._steps)

    def cancel(self) -> None:
        self._ended = True
        for _, task in self._steps:
            task.cancel()

    async def undo(self) -> dict[str, Any]:
        """End a failed run, and say what ran, what was undone and what could not be."""
        self._ended = True
        if self._send is None or not (self._steps or self.compensations):
            return {}
        deadline = self._clock.time() + COMPENSATION_SECONDS
        if running := self._running_steps():
            await asyncio.wait(running, timeout=LATE_STEP_SECONDS)
            # The branches that awaited those steps need a moment to register their compensations.
            await asyncio.sleep(0.05)
        undone, not_undone = [], []
        waiting = deque(reversed(self.compensations))
        while waiting:
            # Each compensation gets an equal share of the time, so that an unavailable one cannot
            # starve the others. It then goes to the back of the queue for whatever time is left.
            share = (deadline - self._clock.time()) / len(waiting)
            call = waiting.popleft()
            error = await self._retry(self._send, call, self._clock.time() + share, deadline)
            if error is None:
                undone.append({"skill": call.skill})
            elif error.retryable and waiting and share > _LONGEST_PAUSE_SECONDS:
                waiting.append(call)
            else:
                not_undone.append({"skill": call.skill, "error": error.to_dict()})
        steps = [{"skill": name, "outcome": _outcome(task)} for name, task in self._steps]
        return {"steps": steps, "undone": undone, "not_undone": not_undone}

    async def _retry(
        self, send: Send, call: NestedCall, until: float, deadline: float
    ) -> Failure | None:
        """Sends the call until it succeeds, fails for good, or `until` comes."""
        pause: float = _FIRST_PAUSE_SECONDS
        while (error := (await send(call, deadline)).error) and error.retryable:
            if self._clock.time() + pause >= until:
                break
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        return error

    def _running_steps(self) -> list[asyncio.Task[Result]]:
        return [task for _, task in self._steps if not task.done()]

    async def _step(self, name: str, arguments_json: str) -> Any:
        if self._ended or self._send is None:
            reason = "the skill that asked for it has already failed, so it was not run."
            raise CallError(name, Failure(Code.TIMEOUT, Stage.EXECUTE, reason))
        task = asyncio.ensure_future(self._send(NestedCall(name, arguments_json), self._deadline))
        self._steps.append((name, task))
        # Shielded, so that a step cut short by a timeout still has its outcome reported.
        return (await asyncio.shield(task)).unwrap()


def undeclared(name: str) -> CallError:
    reason = "this skill's depends_on does not name it. Add it there, in a new version."
    return CallError(name, Failure(Code.FORBIDDEN, Stage.AUTHORIZE, reason))


def _wait_in_thread(step: Coroutine[Any, Any, Any], loop: asyncio.AbstractEventLoop) -> Any:
    try:
        return asyncio.run_coroutine_threadsafe(step, loop).result()
    except concurrent.futures.CancelledError:
        # A skill's `except Exception` would catch the `concurrent.futures` error, but not this one.
        raise asyncio.CancelledError from None


def _outcome(task: asyncio.Task[Result]) -> str:
    if not task.done() or task.cancelled() or task.exception():
        return Code.OUTCOME_UNKNOWN
    error = task.result().error
    return error.code if error else "success"
