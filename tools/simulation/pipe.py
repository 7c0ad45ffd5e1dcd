"""A gRPC stream in memory. It can break between any two messages, and either end can stall."""

import asyncio
from collections import deque
from typing import Any

from grpc import StatusCode
from grpc.aio import AioRpcError, Metadata

from tools.simulation.world import World

# Messages that fit in the buffers of one direction.
_WINDOW = 3
_BREAKS = 0.004


def rpc_error(code: StatusCode) -> AioRpcError:
    return AioRpcError(code, Metadata(), Metadata())


class Pipe:
    def __init__(self, world: World, name: str) -> None:
        self.world = world
        self.broken = False
        self._name = name
        self._changed = asyncio.Event()
        calls, answers = deque[Any](), deque[Any]()
        self.gateways_end, self.processes_end = End(self, calls, answers), End(self, answers, calls)

    def cut(self) -> None:
        self.broken = True
        self.notify()

    def cut_by_chance(self) -> None:
        if not (self.broken or self.world.history.calm) and self.world.chance(_BREAKS):
            self.world.note(f"a stream to {self._name} breaks")
            self.cut()

    def notify(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def change(self) -> None:
        await self._changed.wait()

    def require_whole(self) -> None:
        if self.broken:
            raise rpc_error(StatusCode.UNAVAILABLE)


class End:
    def __init__(self, pipe: Pipe, outgoing: deque[Any], incoming: deque[Any]) -> None:
        self.stalled_until = 0.0
        self._pipe = pipe
        self._outgoing = outgoing
        self._incoming = incoming

    async def write(self, message: Any) -> None:
        pipe = self._pipe
        pipe.cut_by_chance()
        while len(self._outgoing) >= _WINDOW and not pipe.broken:
            await pipe.change()
        pipe.require_whole()
        self._outgoing.append((pipe.world.loop.time() + pipe.world.latency(), message))
        pipe.notify()

    async def read(self) -> Any:
        pipe = self._pipe
        while not (self._incoming or pipe.broken):
            await pipe.change()
        pipe.require_whole()
        arrives_at, message = self._incoming[0]
        await asyncio.sleep(max(arrives_at, self.stalled_until) - pipe.world.loop.time())
        pipe.cut_by_chance()
        pipe.require_whole()
        self._incoming.popleft()
        pipe.notify()
        return message

    def cancel(self) -> bool:
        self._pipe.cut()
        return True
