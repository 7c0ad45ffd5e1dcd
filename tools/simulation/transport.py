"""A gateway's channel to a process, which ends calls in the ways that gRPC does."""

import asyncio
import math
from collections.abc import Callable

from grpc import StatusCode
from grpc.aio import AioRpcError, Metadata

from skillway.contracts.contract import Effect
from skillway.contracts.errors import Failure
from skillway.gateway.upstream import channel
from skillway.gateway.upstream.channel import Channel, ChannelState, ProcessKey
from skillway.protos.skill_pb2 import (
    KeptOutcome,
    SkillServiceInvokeRequest,
    SkillServiceInvokeResponse,
)
from skillway.transport import wire
from tools.simulation.history import Attempt
from tools.simulation.processes import Process, Processes, SendStep
from tools.simulation.versions import Conduct
from tools.simulation.world import World

# Notes an attempt in the history.
NoteAttempt = Callable[[Process, SkillServiceInvokeRequest], Attempt]


class SimulatedChannel(Channel):
    def __init__(
        self,
        world: World,
        processes: Processes,
        note: NoteAttempt,
        send_step: SendStep,
        key: ProcessKey,
        changed: Callable[[Channel], None],
    ) -> None:
        super().__init__(key, changed, world.loop)
        self._world = world
        self._processes = processes
        self._note = note
        self._send_step = send_step
        self.process = processes.by_name[key[1]]
        self.serving_since = math.inf
        self.released = asyncio.Event()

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
        self, request: SkillServiceInvokeRequest, timeout: float, metadata: channel.Metadata
    ) -> SkillServiceInvokeResponse:
        attempt = self._note(self.process, request)
        # What has been sent arrives, whatever becomes of its sender.
        run = self._world.loop.spawn(self._deliver(attempt, request), self.process)
        try:
            async with asyncio.timeout(timeout):
                await asyncio.wait([run])
                await asyncio.sleep(self._world.latency())
        except TimeoutError:
            raise _status(StatusCode.DEADLINE_EXCEEDED) from None
        finally:
            if attempt.effect is Effect.READ:
                run.cancel()
        if run.cancelled():
            attempt.lost_at = self._world.loop.time()
            raise _status(StatusCode.UNAVAILABLE)
        outcome = run.result()
        if isinstance(outcome, StatusCode):
            raise _status(outcome)
        if isinstance(outcome, Failure):
            return SkillServiceInvokeResponse(error=wire.failure_to_proto(outcome))
        if not self._world.chance(0.05):
            return SkillServiceInvokeResponse(data_json=outcome)
        # As if it were large.
        return SkillServiceInvokeResponse(kept=KeptOutcome(id=outcome, bytes=len(outcome)))

    async def collect(self, kept: KeptOutcome, *, discard: bool) -> SkillServiceInvokeResponse:
        await asyncio.sleep(self._world.latency())
        if self.process.state is ChannelState.DOWN:
            raise _status(StatusCode.UNAVAILABLE)
        return SkillServiceInvokeResponse(data_json=kept.id)

    async def _deliver(
        self, attempt: Attempt, request: SkillServiceInvokeRequest
    ) -> str | Failure | StatusCode:
        await asyncio.sleep(self._world.latency())
        if self.process.state is ChannelState.DOWN or attempt.conduct is Conduct.REQUEST_LOST:
            return StatusCode.UNAVAILABLE
        if attempt.conduct is Conduct.UNAUTHENTICATED:
            return StatusCode.UNAUTHENTICATED
        outcome = await self._processes.run(
            self.process, attempt, request.context, request.arguments_json, self._send_step
        )
        return StatusCode.UNAVAILABLE if attempt.conduct is Conduct.REPLY_LOST else outcome


def _status(code: StatusCode) -> AioRpcError:
    return AioRpcError(code, Metadata(), Metadata())
