"""Sends many calls to a process on one gRPC stream, since an RPC costs more than a small call.

The calls that queue while a message is being written go in the next one. None waits for others.

A call is either unsent or sent, and becomes sent just before its message is handed to gRPC. If the
stream ends, an unsent call has provably not started, and a sent one fails as a broken RPC does.
Nothing is ever sent twice from here.
"""

import asyncio
import contextlib
import itertools
from typing import Protocol

import grpc

from skillway.clock import Clock
from skillway.contracts.job import ProgressSink
from skillway.contracts.limits import KIB
from skillway.protos.runtime_pb2 import ExchangeRequest, ExchangeResponse
from skillway.protos.skill_pb2 import SkillServiceInvokeRequest, SkillServiceInvokeResponse
from skillway.tasks import Tasks
from skillway.transport import wire
from skillway.transport.duplex import MOST_IN_MESSAGE, Duplex

# A stream takes new calls for this long, and up to this size. A proxy treats it as one request,
# and nginx by default cuts that off at 1 MiB.
LIFETIME_SECONDS = 10
_LIFETIME_BYTES = 768 * KIB
_FRAMING_BYTES = 128
# The greeting's round trip bounds the error in the process's estimate of this gateway's clock.
_GREETING_SECONDS = 1
# A timer that fires this late shows that the event loop was blocked. The call then gets a few
# short grace periods, in which an answer that has already arrived can be read.
_LATE_SECONDS, _GRACE_SECONDS, _GRACES = 0.02, 0.05, 3
_STATUSES = {status.value[0]: status for status in grpc.StatusCode}

Answer = asyncio.Future[SkillServiceInvokeResponse]


class StreamRpc(Duplex, Protocol):
    def cancel(self) -> bool: ...


class NotSent(Exception):
    """The call never left the gateway."""

    def __init__(self, *, timed_out: bool = False) -> None:
        self.timed_out = timed_out


class CallStream:
    """One `RuntimeService.Exchange` stream, and the calls that share it."""

    def __init__(self, rpc: StreamRpc, clock: Clock) -> None:
        self.takes_calls = True
        # The stream has ended with no answer to its greeting.
        self.refused = False
        self._opened = False
        self._rpc = rpc
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        self._ids = itertools.count(1)
        self._waiting: dict[int, Answer] = {}
        self._unsent: dict[int, tuple[SkillServiceInvokeRequest, str, str, float]] = {}
        self._cancelled: list[int] = []
        self._queued = asyncio.Event()
        self._bytes = 0
        self._listeners: dict[int, ProgressSink] = {}
        self._timers: dict[int, asyncio.TimerHandle] = {}

    async def call(
        self,
        request: SkillServiceInvokeRequest,
        timeout: float,
        token: str,
        traceparent: str,
        listener: ProgressSink | None = None,
    ) -> SkillServiceInvokeResponse:
        """Raises `NotSent`, or `grpc.aio.AioRpcError` as an RPC of its own would."""
        number, answer = next(self._ids), self._loop.create_future()
        self._waiting[number] = answer
        if listener:
            self._listeners[number] = listener
        deadline = self._clock.monotonic() + timeout
        self._unsent[number] = request, token, traceparent, deadline
        self._queued.set()
        self._timers[number] = self._loop.call_later(timeout, self._expire, number, deadline)
        self._bytes += request.ByteSize() + len(token) + _FRAMING_BYTES
        self.takes_calls &= self._bytes < _LIFETIME_BYTES
        try:
            response: SkillServiceInvokeResponse = await answer
            return response
        finally:
            self._timers.pop(number).cancel()
            self._listeners.pop(number, None)
            if self._waiting.pop(number, None) and not self._unsent.pop(number, None):
                self._cancelled.append(number)
                self._queued.set()
            if not self.takes_calls:
                self.retire()
            # An error's traceback leads back to this frame, and would keep the request alive.
            del answer

    def retire(self) -> None:
        """Takes no more calls, and ends the stream once its open calls are answered."""
        self.takes_calls = False
        if not self._waiting:
            self._rpc.cancel()

    async def run(self) -> None:
        retirement = self._loop.call_later(LIFETIME_SECONDS, self.retire)
        try:
            async with Tasks() as tasks:
                try:
                    # Read in another task, since cancelling the RPC cancels the task that reads it.
                    await asyncio.wait([tasks.spawn(self._exchange(tasks))])
                finally:
                    self._end()
        finally:
            retirement.cancel()

    def _expire(self, number: int, due: float, graces: int = _GRACES) -> None:
        answer, now = self._waiting.get(number), self._clock.monotonic()
        if answer is None or answer.done():
            return
        if number in self._unsent:
            answer.set_exception(NotSent(timed_out=True))
        elif graces and now - due > _LATE_SECONDS:
            self._timers[number] = self._loop.call_later(
                _GRACE_SECONDS, self._expire, number, now + _GRACE_SECONDS, graces - 1
            )
        else:
            _fail(answer, grpc.StatusCode.DEADLINE_EXCEEDED)

    async def _exchange(self, tasks: Tasks) -> None:
        with contextlib.suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError, TimeoutError):
            async with asyncio.timeout(_GREETING_SECONDS):
                await self._rpc.write(ExchangeRequest(sent_at=self._clock.monotonic()))
                if await self._rpc.read() is grpc.aio.EOF:
                    return
            self._opened = True
            tasks.spawn(self._keep_writing())
            while (message := await self._rpc.read()) is not grpc.aio.EOF:
                self._take(message)

    async def _keep_writing(self) -> None:
        # The reader gets the same error, and ends the stream.
        with contextlib.suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            while True:
                await self._queued.wait()
                self._queued.clear()
                while self._unsent or self._cancelled:
                    await self._rpc.write(self._next_message())

    def _next_message(self) -> ExchangeRequest:
        message = ExchangeRequest(sent_at=self._clock.monotonic(), cancelled=self._cancelled)
        self._cancelled = []
        for number in list(itertools.islice(self._unsent, MOST_IN_MESSAGE)):
            request, token, traceparent, deadline = self._unsent.pop(number)
            # The call may be cancelled, although its task has not yet run to remove it.
            if self._waiting[number].done():
                del self._waiting[number]
                continue
            message.calls.add(
                id=number,
                request=request,
                token=token,
                traceparent=traceparent,
                deadline=deadline,
                wants_progress=number in self._listeners,
            )
        return message

    def _take(self, message: ExchangeResponse) -> None:
        for report in message.progress:
            if listener := self._listeners.get(report.id):
                listener(wire.progress_from_proto(report.progress))
        for streamed in message.answers:
            answer = self._waiting.pop(streamed.id, None)
            if answer is None or answer.done():
                continue
            if streamed.status:
                _fail(answer, _STATUSES.get(streamed.status, grpc.StatusCode.UNKNOWN))
            else:
                answer.set_result(streamed.response)

    def _end(self) -> None:
        self.takes_calls, self.refused = False, not self._opened
        self._rpc.cancel()
        waiting, unsent = self._waiting, self._unsent
        self._waiting, self._unsent = {}, {}
        for number, answer in waiting.items():
            if number not in unsent:
                _fail(answer, grpc.StatusCode.UNAVAILABLE)
            elif not answer.done():
                answer.set_exception(NotSent())


def _fail(answer: Answer, status: grpc.StatusCode) -> None:
    if not answer.done():
        answer.set_exception(grpc.aio.AioRpcError(status, grpc.aio.Metadata(), grpc.aio.Metadata()))
