"""Cuts off a client that does not read its reply. grpcio has no way to cancel such a call."""

import contextlib
import os
import socket
from pathlib import Path
from urllib.parse import unquote

from skillway.transport.network import Address


def disconnect(peer: str) -> None:
    """`peer` is gRPC's name for the connection, such as `ipv4:10.0.0.7:51234`."""
    address = unquote(peer.partition(":")[2])
    for descriptor in Path("/dev/fd").iterdir():
        with contextlib.suppress(OSError):
            if descriptor.is_socket():
                with socket.socket(fileno=os.dup(int(descriptor.name))) as connection:
                    if connection.family in (socket.AF_INET, socket.AF_INET6):
                        host, port = connection.getpeername()[:2]
                        if str(Address(host.removeprefix("::ffff:"), port)) == address:
                            connection.shutdown(socket.SHUT_RDWR)
