"""What the gateway and a skill's process agree on for their shared stream of calls."""

from typing import Any, Protocol

# The most calls, or answers, in one message.
MOST_IN_MESSAGE = 128


class Duplex(Protocol):
    """One end of a bidirectional gRPC stream."""

    async def read(self) -> Any:
        """The next message, or `grpc.aio.EOF`."""

    async def write(self, message: Any) -> None:
        """Sends the message, waiting while the other end has no room for it."""
