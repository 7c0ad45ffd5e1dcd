"""What both ends of the shared stream of calls need from gRPC, and agree on."""

from typing import Any, Protocol

# Of calls, or of answers, in one message.
MOST_IN_MESSAGE = 128


class Duplex(Protocol):
    """One end of a bidirectional gRPC stream."""

    async def read(self) -> Any:
        """The next message, or `grpc.aio.EOF`."""

    async def write(self, message: Any) -> None:
        """Waits for as long as the other end has no room for the message."""
