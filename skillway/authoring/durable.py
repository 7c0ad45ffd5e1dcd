"""One run of a durable skill. The gateway records its steps, and undoes them if the job fails.

The skill must see only outcomes that are on record. So when a request to the gateway fails, the
skill gets no error: the run is stopped, and the gateway starts another.

Before an undo, the gateway must wait for compensations that the skill is about to register. Only
this process can see the skill's parallel branches, so it acknowledges each step that changed
something, and holds that back for as long as any branch may still register a compensation.
"""

import asyncio
from collections.abc import Awaitable, Collection, Mapping, Sequence
from typing import Any, NoReturn, Protocol

from skillway.authoring.branches import Branches, OpenStep
from skillway.authoring.workflow import NestedCall, Workflow, undeclared
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.limits import MIB
from skillway.contracts.replay import StepAnswer
from skillway.contracts.result import CallError, Result

_MOST_COMPENSATIONS, _MOST_BYTES = 1000, 4 * MIB


class Interrupted(Exception):
    """The gateway did not answer."""


class Recorder(Protocol):
    """A run's connection to the gateway. Every method may raise `Interrupted`."""

    async def step(self, call: NestedCall) -> StepAnswer:
        """Raises `CallError` for a call that is too large to reach the gateway."""

    async def register(self, compensations: Sequence[NestedCall]) -> None: ...

    async def acknowledge(self) -> None:
        """Reports that no compensation is on its way for one step that changed something."""

    async def fail(self) -> None:
        """Stops further steps. Returns once the gateway waits for no more compensations."""


class DurableWorkflow(Workflow):
    """Sends a durable skill's steps and compensations to the gateway, which records them."""

    def __init__(self, recorder: Recorder, depends_on: Collection[str]) -> None:
        super().__init__(self._begin_step)
        self._recorder = recorder
        self._depends_on = depends_on
        self._registered = self._size = self._unacknowledged = 0
        self._registering = asyncio.Lock()
        self._changed = asyncio.Event()
        self._branches = Branches(self._changed.set)
        self._interruption: asyncio.Timeout | None = None

    async def guard(self, run: Awaitable[str | Failure]) -> str | Failure:
        """Awaits the run's outcome. An interrupted run ends in `timeout`, and is run again."""
        reporting = asyncio.create_task(self._report_changes())
        self._branches.begin()
        try:
            async with asyncio.timeout(None) as self._interruption:
                outcome = await run
                await self._register()
                return outcome
        except TimeoutError:
            return Failure(Code.TIMEOUT, Stage.EXECUTE, "The run lost touch with its gateway.")
        finally:
            self._interruption = None
            self.cancel()
            reporting.cancel()

    def invoke(self, name: str, arguments: Mapping[str, Any]) -> Any:
        self._branches.note_invoke()
        return super().invoke(name, arguments)

    def compensate(self, name: str, arguments: Mapping[str, Any]) -> None:
        """Sends the compensation to the gateway at once, since the next step may be far off."""
        if name not in self._depends_on:
            raise undeclared(name)
        super().compensate(name, arguments)
        size = len(self.compensations[-1].arguments_json)
        if len(self.compensations) > _MOST_COMPENSATIONS or self._size + size > _MOST_BYTES:
            self.compensations.pop()
            reason = (
                f"a durable skill may register {_MOST_COMPENSATIONS:,} compensations, with "
                f"{_MOST_BYTES // MIB} MiB of arguments in all. Pass ids in place of data."
            )
            raise CallError(name, Failure(Code.TOO_LARGE, Stage.PARSE, reason))
        self._size += size
        self._branches.note_compensate()
        assert self._loop
        self._loop.call_soon_threadsafe(self._changed.set)

    @property
    def in_doubt(self) -> bool:
        """Always false, because the gateway decides this from its own record."""
        return False

    async def undo(self) -> dict[str, Any]:
        """Lets the other branches register their compensations. The gateway then runs them."""
        self._ended = self._branches.failed = True
        self._changed.set()
        await self._register()
        running = self._running_steps()
        await self._or_stop(self._recorder.fail())
        if running:
            # These requests may have reached the gateway only after it had stopped waiting.
            await asyncio.wait(running)
            await self._or_stop(self._recorder.fail())
        return {}

    def _begin_step(self, call: NestedCall, _: float) -> Awaitable[Result]:
        """Not a coroutine, because `open_step` must run in the task that awaits the step."""
        self._changed.set()
        return self._recorded_step(call, self._branches.open_step())

    async def _recorded_step(self, call: NestedCall, step: OpenStep) -> Result:
        changed = False
        try:
            await self._register()
            result, changed = await self._recorder.step(call)
        except Interrupted:
            await self._stop()
        finally:
            self._branches.note_answer(step, changed=changed)
            self._changed.set()
        self._unacknowledged += changed
        return result

    async def _report_changes(self) -> NoReturn:
        while True:
            await self._changed.wait()
            self._changed.clear()
            due = 0 if self._branches.may_compensate else self._unacknowledged
            self._unacknowledged -= due
            # The gateway may start the undo on an acknowledgement, so the compensations go first.
            await self._register()
            for _ in range(due):
                await self._or_stop(self._recorder.acknowledge())

    async def _register(self) -> None:
        async with self._registering:
            if fresh := self.compensations[self._registered :]:
                await self._or_stop(self._recorder.register(fresh))
                self._registered += len(fresh)

    async def _or_stop(self, request: Awaitable[None]) -> None:
        try:
            await request
        except Interrupted:
            await self._stop()

    async def _stop(self) -> NoReturn:
        """Makes `guard` cancel the run, and waits to be cancelled with it."""
        if self._interruption:
            if not self._interruption.expired():
                self._interruption.reschedule(0)
            await asyncio.Event().wait()
        raise asyncio.CancelledError
