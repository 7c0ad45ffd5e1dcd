"""The gateway's connection to one skill process. This is all that the call path knows of gRPC."""

import asyncio
import contextvars
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from enum import Enum, auto

from skillway.clock import Clock
from skillway.contracts.job import ProgressSink
from skillway.contracts.limits import KIB
from skillway.gateway.upstream.call_stream import (
    CallStream,
    NotSent,
    StreamRpc,
)
from skillway.protos.skill_pb2 import (
    KeptOutcome,
    SkillServiceInvokeRequest,
    SkillServiceInvokeResponse,
)
from skillway.tasks import Tasks

# A larger call has an RPC of its own, so that it delays none on the shared stream.
_STREAMED_CHARACTERS = 16 * KIB
# So has a call with a longer timeout, since it could keep a stream open past a proxy's timeout.
_STREAMED_SECONDS = 60
_REOPEN_SECONDS = 30

# A process's address, and the random name that it drew at its start.
ProcessKey = tuple[str, str]


class ChannelState(Enum):
    CONNECTING = auto()
    SERVING = auto()
    # The process is connected, but its event loop does not answer. Calls in flight may yet end.
    STUCK = auto()
    # The process said that it is shutting down. It never serves again.
    DRAINED = auto()
    DOWN = auto()


class Channel(ABC):
    """Carries calls to one process, watches its health, and tells `changed` of each new state."""

    def __init__(self, key: ProcessKey, changed: Callable[["Channel"], None], clock: Clock) -> None:
        self.key = key
        self.state = ChannelState.CONNECTING
        self.since = clock.monotonic()
        # Unix time at which it last served again after being down or stuck.
        self.recovered_at = 0.0
        self.in_flight = 0
        self.last_error = ""
        # A call has ended without an answer since the process was last asked for its health.
        self.suspect = False
        # The interval between health checks while the process has no calls and is not suspect.
        self.idle_check_seconds = 0.0
        self._changed = changed
        self._clock = clock
        self._stream: CallStream | None = None
        self._reopen_at = 0.0
        self._streams = Tasks()
        # A stream outlives the call that opens it, so it must not inherit that call's context.
        self._context = contextvars.copy_context()

    @property
    @abstractmethod
    def connected(self) -> bool:
        """gRPC cannot say whether a failed call arrived, so none is sent unless this holds."""

    async def invoke(
        self,
        request: SkillServiceInvokeRequest,
        timeout: float,
        token: str,
        traceparent: str,
        listener: ProgressSink | None = None,
    ) -> SkillServiceInvokeResponse:
        """Raises `grpc.aio.AioRpcError`, or `NotSent`."""
        small = len(request.arguments_json) <= _STREAMED_CHARACTERS and timeout <= _STREAMED_SECONDS
        stream = self._shared() if small else None
        if stream is None and listener:
            # Only a stream carries progress, so this call gets one to itself.
            stream = self._new_stream()
            stream.takes_calls = False
        if stream:
            until = self._clock.monotonic() + timeout
            try:
                return await stream.call(request, timeout, token, traceparent, listener)
            except NotSent as unsent:
                timeout = until - self._clock.monotonic()
                if unsent.timed_out or timeout <= 0 or not self.connected:
                    raise
        return await self._invoke_alone(request, timeout, token, traceparent)

    @abstractmethod
    async def collect(self, kept: KeptOutcome, *, discard: bool) -> SkillServiceInvokeResponse:
        """An outcome that the process has kept. Raises `grpc.aio.AioRpcError`."""

    @abstractmethod
    async def run(self, released: asyncio.Event) -> None:
        """Watch until released, then close once the calls in flight have ended."""

    @abstractmethod
    def _invoke_alone(
        self, request: SkillServiceInvokeRequest, timeout: float, token: str, traceparent: str
    ) -> Awaitable[SkillServiceInvokeResponse]:
        """Sends the call in an RPC of its own, `SkillService.Invoke`."""

    @abstractmethod
    def _open_stream(self) -> StreamRpc:
        """Starts `RuntimeService.Exchange`."""

    def _shared(self) -> CallStream | None:
        """The shared stream. None for a while after the process has refused to open one."""
        stream = self._stream
        if stream and stream.takes_calls:
            return stream
        now = self._clock.monotonic()
        refused = stream and stream.refused and now < self._reopen_at
        if refused or self.state is not ChannelState.SERVING:
            return None
        self._stream, self._reopen_at = self._new_stream(), now + _REOPEN_SECONDS
        return self._stream

    def _new_stream(self) -> CallStream:
        stream = CallStream(self._open_stream(), self._clock)
        self._context.run(self._streams.spawn, stream.run())
        return stream

    def _become(self, state: ChannelState) -> None:
        if state is not self.state:
            if state is ChannelState.SERVING and self.state is not ChannelState.CONNECTING:
                self.recovered_at = self._clock.time()
            # An open stream would keep a draining process from exiting.
            if self._stream:
                self._stream.retire()
                self._stream = None
            self.state, self.since = state, self._clock.monotonic()
            self._changed(self)


Connect = Callable[[ProcessKey, Callable[[Channel], None]], Channel]
