"""The gateway's connection to one skill process. This is all that the call path knows of gRPC."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from enum import Enum, auto

from skillway.clock import Clock
from skillway.protos.skill_pb2 import (
    KeptOutcome,
    SkillServiceInvokeRequest,
    SkillServiceInvokeResponse,
)

Metadata = tuple[tuple[str, str], ...]
# A process's address, and the random name that it drew at its start.
ProcessKey = tuple[str, str]


class ChannelState(Enum):
    CONNECTING = auto()
    SERVING = auto()
    # It is connected, but its event loop does not answer. Its calls in flight may yet end.
    STUCK = auto()
    # The process said that it is shutting down. It never serves again.
    DRAINED = auto()
    DOWN = auto()


class Channel(ABC):
    """It watches the process's health itself, and tells `changed` of each new state."""

    def __init__(self, key: ProcessKey, changed: Callable[["Channel"], None], clock: Clock) -> None:
        self.key = key
        self.state = ChannelState.CONNECTING
        self.since = clock.monotonic()
        self.in_flight = 0
        self.last_error = ""
        # A call has ended without an answer since the process was last asked for its health.
        self.suspect = False
        # How often it is asked while it has no calls and is not suspect.
        self.idle_check_seconds = 0.0
        self._changed = changed
        self._clock = clock

    @property
    @abstractmethod
    def connected(self) -> bool:
        """gRPC cannot say whether a failed call arrived, so none is sent unless this holds."""

    @abstractmethod
    def invoke(
        self, request: SkillServiceInvokeRequest, timeout: float, metadata: Metadata
    ) -> Awaitable[SkillServiceInvokeResponse]:
        """Raises `grpc.aio.AioRpcError`."""

    @abstractmethod
    async def collect(self, kept: KeptOutcome, *, discard: bool) -> SkillServiceInvokeResponse:
        """An outcome that the process has kept. Raises `grpc.aio.AioRpcError`."""

    @abstractmethod
    async def run(self, released: asyncio.Event) -> None:
        """Watch until released, then close once the calls in flight have ended."""

    def _become(self, state: ChannelState) -> None:
        if state is not self.state:
            self.state, self.since = state, self._clock.monotonic()
            self._changed(self)


Connect = Callable[[ProcessKey, Callable[[Channel], None]], Channel]
