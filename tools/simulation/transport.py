"""A gateway's channel to a process, which ends calls in the ways that gRPC does.

Both ends of the shared stream are the real ones.
"""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from grpc import StatusCode
from grpc.aio import AioRpcError

from skillway.contracts.contract import Effect
from skillway.contracts.errors import Failure
from skillway.contracts.job import ProgressSink
from skillway.gateway.upstream.call_stream import StreamRpc
from skillway.gateway.upstream.channel import Channel, ChannelState, ProcessKey
from skillway.protos.skill_pb2 import (
    RUN_ACTION_FOLLOW,
    RUN_ACTION_FORGET,
    KeptOutcome,
    SkillServiceInvokeRequest,
    SkillServiceInvokeResponse,
)
from skillway.skill_services.call_handler import Rejected
from skillway.skill_services.served_stream import ServedStream
from skillway.tasks import Tasks
from skillway.transport import wire
from tools.simulation.history import Attempt
from tools.simulation.pipe import Pipe, rpc_error
from tools.simulation.processes import OpenRecorder, Process, Processes, SendStep
from tools.simulation.versions import Conduct
from tools.simulation.world import World

# Notes an attempt in the history. None for a question about an earlier one.
NoteAttempt = Callable[[Process, SkillServiceInvokeRequest], Attempt | None]


@dataclass(frozen=True, slots=True)
class _StreamHandler:
    pipe: Pipe
    run: Callable[[SkillServiceInvokeRequest, str, float], Awaitable[SkillServiceInvokeResponse]]

    async def verify(self, request: SkillServiceInvokeRequest, token: str) -> bool:
        return True

    async def answer(
        self, request: SkillServiceInvokeRequest, traceparent: str, listener: ProgressSink | None
    ) -> SkillServiceInvokeResponse:
        try:
            return await self.run(request, traceparent, 0)
        except Rejected as rejected:
            # A stream cannot lose one message and go on.
            if rejected.status is StatusCode.UNAVAILABLE:
                self.pipe.cut()
            raise


class SimulatedChannel(Channel):
    def __init__(
        self,
        world: World,
        processes: Processes,
        note: NoteAttempt,
        send_step: SendStep,
        open_recorder: OpenRecorder,
        key: ProcessKey,
        changed: Callable[[Channel], None],
    ) -> None:
        super().__init__(key, changed, world.loop)
        self._world = world
        self._processes = processes
        self._note = note
        self._send_step = send_step
        self._open_recorder = open_recorder
        self.process = processes.by_name[key[1]]
        self.serving_since = math.inf
        self.released = asyncio.Event()
        self._attempts: list[Attempt | None] = []

    @property
    def connected(self) -> bool:
        return self.state in (ChannelState.SERVING, ChannelState.DRAINED)

    async def run(self, released: asyncio.Event) -> None:
        self.released = released
        self.process.watches.append(changed := asyncio.Event())
        while not released.is_set():
            await asyncio.sleep(self._world.latency())
            changed.clear()
            self._become(self.process.state)
            if self.state is not ChannelState.SERVING:
                self.serving_since = math.inf
                return
            self.serving_since = self.since
            await changed.wait()

    async def invoke(
        self,
        request: SkillServiceInvokeRequest,
        timeout: float,
        token: str,
        traceparent: str,
        listener: ProgressSink | None = None,
    ) -> SkillServiceInvokeResponse:
        self._attempts.append(attempt := self._note(self.process, request))
        try:
            # The traceparent tells the other end which attempt this is.
            place = str(len(self._attempts) - 1)
            return await super().invoke(request, timeout, token, place, listener)
        except AioRpcError as error:
            if attempt is None:
                raise
            attempt.failed_at = self._world.loop.time()
            if error.code() is StatusCode.UNAVAILABLE and self.process.state is ChannelState.DOWN:
                attempt.lost_at = attempt.failed_at
            raise

    async def collect(self, kept: KeptOutcome, *, discard: bool) -> SkillServiceInvokeResponse:
        await asyncio.sleep(self._world.latency())
        if self.process.state is ChannelState.DOWN:
            raise rpc_error(StatusCode.UNAVAILABLE)
        return SkillServiceInvokeResponse(data_json=kept.id)

    async def _invoke_alone(
        self, request: SkillServiceInvokeRequest, timeout: float, token: str, traceparent: str
    ) -> SkillServiceInvokeResponse:
        try:
            async with asyncio.timeout(timeout):
                # A request that has been sent arrives, even if its sender is cancelled.
                response = await self._answer(request, traceparent, self._world.latency())
                await asyncio.sleep(self._world.latency())
        except TimeoutError:
            raise rpc_error(StatusCode.DEADLINE_EXCEEDED) from None
        except Rejected as rejected:
            raise rpc_error(rejected.status) from None
        return response

    def _open_stream(self) -> StreamRpc:
        pipe = Pipe(self._world, self.process.name)
        if self.process.offers_stream and self.process.state is not ChannelState.DOWN:
            self.process.pipes.append(pipe)
            self._world.loop.spawn(self._serve(pipe))
        else:
            pipe.cut()
        return pipe.gateways_end

    async def _serve(self, pipe: Pipe) -> None:
        handler = _StreamHandler(pipe, self._answer)
        with contextlib.suppress(AioRpcError):
            await ServedStream(pipe.processes_end, handler, Tasks(), self._world.loop).run()

    async def _answer(
        self, request: SkillServiceInvokeRequest, place: str, latency: float
    ) -> SkillServiceInvokeResponse:
        attempt = self._attempts[int(place)]
        run = self._world.loop.spawn(self._deliver(attempt, request, latency), self.process)
        try:
            await asyncio.wait([run])
        finally:
            # A detached run goes on when its call is cancelled, and a durable skill can run again.
            if request.run_id or attempt.effect is Effect.READ or attempt.version.contract.durable:
                run.cancel()
        outcome = StatusCode.UNAVAILABLE if run.cancelled() else run.result()
        if isinstance(outcome, StatusCode):
            raise Rejected(outcome, "")
        if isinstance(outcome, Failure):
            return SkillServiceInvokeResponse(error=wire.failure_to_proto(outcome))
        if not self._world.chance(0.05):
            return SkillServiceInvokeResponse(data_json=outcome)
        # Now and then a small outcome takes the path of a large one.
        return SkillServiceInvokeResponse(kept=KeptOutcome(id=outcome, bytes=len(outcome)))

    async def _deliver(
        self, attempt: Attempt | None, request: SkillServiceInvokeRequest, latency: float
    ) -> str | Failure | StatusCode:
        await asyncio.sleep(latency)
        if self.process.state is ChannelState.DOWN:
            return StatusCode.UNAVAILABLE
        detached = self.process.detached
        if request.action == RUN_ACTION_FORGET:
            detached.forget(request.run_id)
            return "null"
        if request.action == RUN_ACTION_FOLLOW:
            return await detached.follow(request.run_id, None)
        if attempt.conduct is Conduct.REQUEST_LOST:
            return StatusCode.UNAVAILABLE
        if attempt.conduct is Conduct.UNAUTHENTICATED:
            return StatusCode.UNAUTHENTICATED
        attempt.arrived_at = self._world.loop.time()
        run = partial(
            self._processes.run, self.process, attempt, request.context, request.arguments_json,
            self._send_step, self._open_recorder,
        )  # fmt: skip
        if request.run_id:
            detached.start(request.run_id, lambda _: run(), attempt.effect is Effect.READ)
            outcome = await detached.follow(request.run_id, None)
        else:
            outcome = await run()
        return StatusCode.UNAVAILABLE if attempt.conduct is Conduct.REPLY_LOST else outcome
