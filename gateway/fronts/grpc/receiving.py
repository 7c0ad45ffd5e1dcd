"""Reads gRPC requests within the budget of bytes.

gRPC tells a message's size only once all of it has arrived, so only a few messages are read at a
time. A small message arrives with its headers, and is read at once. A slower message may be large,
or only on a slow link, so its read continues while the process has memory to spare. After that, the
read must reserve room for the largest allowed message, or it is refused and its buffer is freed.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import grpc
import psutil
from cachetools import LRUCache

from skillway.contracts.errors import TRY_AGAIN, Code, Refusal, Stage
from skillway.contracts.limits import MIB, STALL_SECONDS
from skillway.gateway.capacity.allowance import Allowance, Capacity, no_room
from skillway.gateway.fronts.grpc.rpc import RpcContext

_READS_AT_ONCE = 2
_LARGE_BYTES = 2 * MIB
# Several short waits, so that one delay of the event loop is not taken for a slow message.
_WAITS = 3
_WAIT_SECONDS = 0.02


class Receiver:
    """Reads the request of each gRPC call, a few at a time."""

    def __init__(self, capacity: Capacity, most_bytes: int) -> None:
        self._capacity = capacity
        self._most_bytes = most_bytes
        self._process = psutil.Process()
        self._idle_bytes = 0
        # Connections whose last message was small have slots of their own.
        self._last_was_small: LRUCache[str, bool] = LRUCache(4096)
        self._slots = {True: _Slots(), False: _Slots()}

    async def receive(self, context: RpcContext) -> bytes:
        """Returns the message once the loop is free to parse it. Raises `Refusal`."""
        peer, message = context.peer(), None
        self._idle_bytes = self._idle_bytes or self._process.memory_info().rss
        await (slots := self._slots[self._last_was_small.get(peer, False)]).take()
        with Allowance(self._capacity) as allowance:
            try:
                read = _Read(
                    allowance,
                    self._most_bytes,
                    asyncio.timeout(None),
                    slots.give,
                    self._has_memory_to_spare,
                )
                message = await read.message(context)
            finally:
                self._last_was_small[peer] = message is not None and len(message) <= _LARGE_BYTES
            allowance.give_back(allowance.held)
            if not allowance.try_take(len(message)):
                raise no_room()
            await allowance.turn(len(message))
            return message

    def _has_memory_to_spare(self) -> bool:
        resident: int = self._process.memory_info().rss
        return resident < self._idle_bytes + self._capacity.budget.limit() / 3


class _Slots:
    def __init__(self) -> None:
        self._free = _READS_AT_ONCE
        # The newest is served first, so that a call does not wait behind a whole earlier burst.
        self._waiting: list[asyncio.Future[None]] = []

    async def take(self) -> None:
        if self._free:
            self._free -= 1
            return
        self._waiting.append(slot := asyncio.get_running_loop().create_future())
        try:
            await slot
        except asyncio.CancelledError:
            if not slot.cancelled():
                self.give()
            raise

    def give(self) -> None:
        while self._waiting:
            if not (slot := self._waiting.pop()).cancelled():
                return slot.set_result(None)
        self._free += 1
        return None


@dataclass(slots=True)
class _Read:
    allowance: Allowance
    most_bytes: int
    limit: asyncio.Timeout
    give_slot: Callable[[], None]
    has_memory_to_spare: Callable[[], bool]
    timer: asyncio.TimerHandle | None = None
    has_slot: bool = True
    refused: bool = False

    async def message(self, context: RpcContext) -> bytes:
        message: Any = b""
        try:
            async with self.limit:
                self._wait(_WAITS)
                message = await context.read()
        except TimeoutError:
            if self.refused:
                raise no_room() from None
            late = f"The request did not arrive within {STALL_SECONDS} s."
            raise Refusal(
                Code.TIMEOUT, Stage.PARSE, late, advice=TRY_AGAIN, retryable=True
            ) from None
        finally:
            if self.timer:
                self.timer.cancel()
            if self.has_slot and message and len(message) > _LARGE_BYTES:
                # Copying a large message blocks the loop, so leave a gap before the next read.
                asyncio.get_running_loop().call_later(_WAITS * _WAIT_SECONDS, self.give_slot)
            elif self.has_slot:
                self.give_slot()
        if message is grpc.aio.EOF:
            # gRPC has already told the client, if it refused the message for its length.
            cause = "The request was cut off, or is larger than its limit (limits.request_bytes)."
            raise Refusal(Code.TOO_LARGE, Stage.PARSE, cause)
        return bytes(message)

    def _wait(self, times: int) -> None:
        loop = asyncio.get_running_loop()
        if times:
            self.timer = loop.call_later(_WAIT_SECONDS, self._wait, times - 1)
        elif self.has_memory_to_spare():
            self._go_on()
            self.timer = loop.call_later(2 * _WAIT_SECONDS, self._wait, 0)
        elif self.allowance.try_take(self.most_bytes):
            self._go_on()
        elif not self.limit.expired():
            self.refused = True
            self.limit.reschedule(0)

    def _go_on(self) -> None:
        if self.has_slot:
            self.has_slot = False
            self.give_slot()
            self.limit.reschedule(asyncio.get_running_loop().time() + STALL_SECONDS)
