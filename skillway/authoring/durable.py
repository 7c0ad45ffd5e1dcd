"""One run of a durable skill. The gateway keeps its record, and undoes it if need be.

The skill must see only what is on record. So if a request to the gateway fails, the skill gets no
error that a later run would not get too. The run is stopped, and the gateway starts another.
"""

import asyncio
from collections.abc import Awaitable, Collection, Mapping, Sequence
from typing import Any, NoReturn, Protocol

from skillway.authoring.workflow import NestedCall, Workflow, undeclared
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.limits import MIB
from skillway.contracts.result import CallError, Result

_MOST_COMPENSATIONS, _MOST_BYTES = 1000, 4 * MIB


class Interrupted(Exception):
    """The gateway did not answer."""


class Recorder(Protocol):
    """Its methods raise `Interrupted`."""

    async def step(self, call: NestedCall) -> Result: ...

    async def register(self, compensations: Sequence[NestedCall], *, failed: bool) -> None: ...


class DurableWorkflow(Workflow):
    def __init__(self, recorder: Recorder, depends_on: Collection[str]) -> None:
        super().__init__(self._recorded_step)
        self._recorder = recorder
        self._depends_on = depends_on
        self._registered = self._size = 0
        self._registering = asyncio.Lock()
        self._background: set[asyncio.Task[None]] = set()
        self._interruption: asyncio.Timeout | None = None

    async def guard(self, run: Awaitable[str | Failure]) -> str | Failure:
        """The run's outcome. `timeout` tells the gateway that it was interrupted."""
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
            for task in self._background:
                task.cancel()

    def compensate(self, name: str, arguments: Mapping[str, Any]) -> None:
        """It is stored at once, since the next step may be long in coming."""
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
        assert self._loop
        self._loop.call_soon_threadsafe(self._register_soon)

    @property
    def in_doubt(self) -> bool:
        """The gateway knows better."""
        return False

    async def undo(self) -> dict[str, Any]:
        self._ended = True
        await self._register(failed=True)
        await self._let_steps_end(None)
        return {}

    async def _recorded_step(self, call: NestedCall, _: float) -> Result:
        await self._register()
        try:
            return await self._recorder.step(call)
        except Interrupted:
            await self._stop()

    def _register_soon(self) -> None:
        if self._interruption and not self._background:
            self._background.add(task := asyncio.create_task(self._register()))
            task.add_done_callback(self._registered_some)

    def _registered_some(self, task: asyncio.Task[None]) -> None:
        self._background.discard(task)
        if self._registered < len(self.compensations):
            self._register_soon()

    async def _register(self, *, failed: bool = False) -> None:
        async with self._registering:
            fresh = self.compensations[self._registered :]
            try:
                if fresh or failed:
                    await self._recorder.register(fresh, failed=failed)
            except Interrupted:
                await self._stop()
            self._registered += len(fresh)

    async def _stop(self) -> NoReturn:
        """Waits to be cancelled with the run."""
        if self._interruption:
            if not self._interruption.expired():
                self._interruption.reschedule(0)
            await asyncio.Event().wait()
        raise asyncio.CancelledError
