"""Accepts connections in bursts.

uvloop's own server accepts one in each round of the event loop. On a busy loop, a caller behind a
thousand other new connections would wait for seconds.
"""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Callable
from ssl import SSLContext

from skillway.contracts.limits import STALL_SECONDS
from skillway.gateway.capacity.files import most_connections
from skillway.tasks import Tasks

_BURST = 256
_OUT_OF_FILES_SECONDS = 0.1


@contextlib.asynccontextmanager
async def accepting(
    listener: socket.socket, protocol: Callable[[], asyncio.Protocol], tls: SSLContext | None
) -> AsyncIterator[None]:
    """Accepts connections until the block ends, and then closes the listener."""
    loop = asyncio.get_running_loop()
    # The TLS handshakes under way, the oldest first.
    handshakes: dict[asyncio.Task[None], None] = {}

    async def serve(client: socket.socket) -> None:
        try:
            await loop.connect_accepted_socket(
                protocol, client, ssl=tls, ssl_handshake_timeout=STALL_SECONDS if tls else None
            )
        except OSError:
            client.close()

    async def pause() -> None:
        loop.remove_reader(listener.fileno())
        await asyncio.sleep(_OUT_OF_FILES_SECONDS)
        loop.add_reader(listener.fileno(), accept)

    def note_handshake(task: asyncio.Task[None]) -> None:
        """Caps the handshakes, since `Connections` cannot evict a client until its own ends."""
        handshakes[task] = None
        task.add_done_callback(lambda _: handshakes.pop(task, None))
        if len(handshakes) > most_connections(0.1):
            del handshakes[oldest := next(iter(handshakes))]
            oldest.cancel()

    def accept() -> None:
        try:
            for _ in range(min(most_connections(0.05), _BURST)):
                task = tasks.spawn(serve(listener.accept()[0]))
                if tls:
                    note_handshake(task)
        except (BlockingIOError, ConnectionError):
            pass
        except OSError:
            tasks.spawn(pause())

    listener.setblocking(False)
    with listener:
        try:
            async with Tasks() as tasks:
                loop.add_reader(listener.fileno(), accept)
                yield
        finally:
            loop.remove_reader(listener.fileno())
