"""Serves the calls that a gateway sends on one shared stream, each in a task of its own.

A message can wait in gRPC's buffers for as long as this process is blocked. By then its caller may
have been told of a timeout, and have checked that nothing happened. So a call is dropped if its
deadline has passed. That deadline is on the gateway's clock, which need not agree with ours. The
offset between the clocks is estimated from the message with the shortest delay so far.
"""

import asyncio
import logging
import math
from collections import deque
from functools import partial
from typing import Protocol

import grpc

from skillway.clock import Clock
from skillway.contracts.job import Progress, ProgressSink
from skillway.protos.runtime_pb2 import ExchangeRequest, ExchangeResponse, StreamedCall
from skillway.protos.skill_pb2 import SkillServiceInvokeRequest, SkillServiceInvokeResponse
from skillway.skill_services.call_handler import Rejected
from skillway.tasks import Tasks
from skillway.transport import wire
from skillway.transport.duplex import MOST_IN_MESSAGE, Duplex

log = logging.getLogger(__name__)

_BUSY_SECONDS, _PAUSE_SECONDS = 0.005, 0.001
# No more calls are read from a client that leaves this many answers unread.
_MOST_UNSENT = 8 * MOST_IN_MESSAGE


class Handler(Protocol):
    async def verify(self, request: SkillServiceInvokeRequest, token: str) -> bool:
        """Raises `Rejected`, or returns whether the call may be cancelled once it has started."""

    async def answer(
        self, request: SkillServiceInvokeRequest, traceparent: str, listener: ProgressSink | None
    ) -> SkillServiceInvokeResponse: ...


class ServedStream:
    """Serves one `Exchange` RPC. Its calls run in `tasks`, since they may outlive the stream."""

    def __init__(self, rpc: Duplex, handler: Handler, tasks: Tasks, clock: Clock) -> None:
        self._rpc = rpc
        self._handler = handler
        self._tasks = tasks
        self._clock = clock
        self._clock_offset = math.inf
        # The calls that the gateway waits for, each with its task while that may be cancelled.
        self._running: dict[int, asyncio.Task[None] | None] = {}
        self._busy_since = 0.0
        self._turn = asyncio.Lock()
        self._unsent: list[tuple[int, SkillServiceInvokeResponse | None, int]] = []
        self._progress: deque[tuple[int, Progress]] = deque(maxlen=_MOST_UNSENT)
        self._queued = asyncio.Event()
        self._flushed = asyncio.Event()

    async def run(self) -> None:
        writing = asyncio.create_task(self._keep_writing())
        try:
            while (message := await self._rpc.read()) is not grpc.aio.EOF:
                if len(message.calls) > MOST_IN_MESSAGE:
                    return
                self._take(message)
                while len(self._unsent) > _MOST_UNSENT:
                    self._flushed.clear()
                    await self._flushed.wait()
        finally:
            running, self._running = self._running, {}
            for task in (writing, *filter(None, running.values())):
                task.cancel()
            # Discard the writer's error, which only means that the stream has ended.
            writing.add_done_callback(lambda _: writing.cancelled() or writing.exception())

    def _take(self, message: ExchangeRequest) -> None:
        self._busy_since = self._clock.monotonic()
        offset = self._busy_since - message.sent_at
        if self._clock_offset == math.inf:
            self._queued.set()
        self._clock_offset = min(self._clock_offset, offset)
        for part in message.calls:
            # Copy the call, since a sub-message keeps its whole parent in memory while it runs.
            (call := StreamedCall()).CopyFrom(part)
            self._running[call.id] = self._tasks.spawn(self._serve(call))
        for number in message.cancelled:
            if task := self._running.pop(number, None):
                task.cancel()

    async def _serve(self, call: StreamedCall) -> None:
        response, status = None, grpc.StatusCode.UNKNOWN
        try:
            may_cancel = await self._handler.verify(call.request, call.token)
            if self._turn.locked() or self._is_busy():
                await self._let_answers_out()
            if self._clock.monotonic() < call.deadline + self._clock_offset:
                if not may_cancel:
                    self._running[call.id] = None
                listener = partial(self._report, call.id) if call.wants_progress else None
                response = await self._handler.answer(call.request, call.traceparent, listener)
            else:
                status = grpc.StatusCode.DEADLINE_EXCEEDED
        except Rejected as rejected:
            status = rejected.status
        except Exception:
            log.exception("A call of %r failed", call.request.skill[:80])
        finally:
            # The id is missing if the gateway no longer waits for this call.
            if call.id in self._running:
                del self._running[call.id]
                self._unsent.append((call.id, response, 0 if response else status.value[0]))
                self._queued.set()

    def _report(self, number: int, progress: Progress) -> None:
        if number in self._running:
            self._progress.append((number, progress))
            self._queued.set()

    def _is_busy(self) -> bool:
        return self._clock.monotonic() - self._busy_since > _BUSY_SECONDS

    async def _let_answers_out(self) -> None:
        """Pauses between calls while handlers hold the event loop, so answers can go out.

        Otherwise the first answer could not be written until the last handler had run.
        """
        async with self._turn:
            if self._is_busy():
                await asyncio.sleep(_PAUSE_SECONDS)
                self._busy_since = self._clock.monotonic()

    async def _keep_writing(self) -> None:
        """Writes answers and progress. The first message is an empty reply to the greeting."""
        while True:
            await self._queued.wait()
            message = ExchangeResponse()
            while self._progress:
                number, progress = self._progress.popleft()
                message.progress.add(id=number, progress=wire.progress_to_proto(progress))
            for number, response, status in self._unsent[:MOST_IN_MESSAGE]:
                message.answers.add(id=number, response=response, status=status)
            del self._unsent[:MOST_IN_MESSAGE]
            if not self._unsent:
                self._queued.clear()
                self._flushed.set()
            await self._rpc.write(message)
