"""Loopback ports that stay free until their server binds them, and across its restarts."""

import random
import socket

# Below the range from which the kernel gives out ports on its own.
_LOWEST, _HIGHEST = 12_000, 32_000
_claims: list[socket.socket] = []


def reserved_port() -> int:
    while True:
        port = random.SystemRandom().randrange(_LOWEST, _HIGHEST, 2)
        try:
            socket.create_server(("127.0.0.1", port)).close()
            # Holding the odd neighbour tells other test processes that this one is taken.
            _claims.append(socket.create_server(("127.0.0.1", port + 1)))
        except OSError:
            continue
        return port
