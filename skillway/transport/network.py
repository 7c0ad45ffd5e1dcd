"""Addresses, TLS files and the gRPC settings that both ends of a connection must agree on."""

import ipaddress
import logging
import re
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import grpc

from skillway.contracts.errors import SkillwayError
from skillway.contracts.limits import MESSAGE_BYTES

log = logging.getLogger(__name__)

TLS_SCHEME = "tls://"
_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9_.-]+)):([0-9]{1,5})")

_SERVER_OPTIONS = (
    ("grpc.max_receive_message_length", MESSAGE_BYTES),
    # gRPC would otherwise let two servers share a port, and split calls between them.
    ("grpc.so_reuseport", 0),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 500),
    ("grpc.http2.max_ping_strikes", 0),
)
_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", MESSAGE_BYTES),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
)
# A frozen process keeps its sockets open, so only an unanswered ping reveals it.
KEEPALIVE_OPTIONS = (
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.keepalive_timeout_ms", 3000),
    ("grpc.http2.ping_timeout_ms", 3000),
    ("grpc.http2.max_pings_without_data", 0),
)


@dataclass(frozen=True, slots=True)
class Address:
    """A host and port. An IPv6 host is kept without its brackets."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _ADDRESS.fullmatch(text)
        if not found or int(found[3]) > 65535:
            raise SkillwayError(f"{text!r} is not an address. Write HOST:PORT, as in 127.0.0.1:80.")
        return cls(found[1] or found[2], int(found[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def advertised(self, host: str | None) -> "Address":
        """The address at which others can reach a server that listens on this one."""
        if host:
            return Address.parse(str(Address(host, self.port)))
        if self.host not in ("0.0.0.0", "::"):
            return self
        try:
            own = socket.gethostbyname(socket.gethostname())
        except OSError:
            own = "127.0.0.1"
        if is_loopback(own):
            log.warning("Other machines cannot reach %s. Give --advertise HOST if they must.", own)
        return Address(own, self.port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True, slots=True)
class Tls:
    """PEM files. `ca` is the authority that the other end's certificate must come from."""

    cert: Path | None = None
    key: Path | None = None
    ca: Path | None = None

    def __post_init__(self) -> None:
        if bool(self.cert) != bool(self.key):
            raise SkillwayError("A TLS certificate and its key go together. Give both.")
        self.server_context()

    def server_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            if self.cert:
                context.load_cert_chain(self.cert, self.key)
            if self.ca:
                context.load_verify_locations(self.ca)
        except OSError as error:
            files = ", ".join(str(path) for path in (self.cert, self.key, self.ca) if path)
            raise SkillwayError(f"Cannot use {files} for TLS ({error}). Give PEM files.") from None
        return context

    def server_credentials(self) -> grpc.ServerCredentials:
        pair = _read(self.key) or b"", _read(self.cert) or b""
        return grpc.ssl_server_credentials([pair], _read(self.ca), self.ca is not None)

    def channel_credentials(self) -> grpc.ChannelCredentials:
        return grpc.ssl_channel_credentials(_read(self.ca), _read(self.key), _read(self.cert))


def grpc_server(
    address: Address, tls: Tls | None, *options: tuple[str, Any]
) -> tuple[grpc.aio.Server, Address]:
    """A server that is bound but not started, and its address with the port that it got."""
    # Try the address first, since gRPC's own error does not say why binding failed.
    listening_socket(address).close()
    server = grpc.aio.server(options=list(dict(_SERVER_OPTIONS + options).items()))
    try:
        if tls:
            port = server.add_secure_port(str(address), tls.server_credentials())
        else:
            port = server.add_insecure_port(str(address))
    except RuntimeError:
        raise SkillwayError(f"Cannot listen on {address}. Choose another port.") from None
    return server, Address(address.host, port)


def listening_socket(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server((address.host, address.port), family=family, backlog=4096)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise SkillwayError(
            f"Cannot listen on {address}: {cause}. Stop what uses it, or choose another address."
        ) from None


def free_port() -> int:
    with listening_socket(Address("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def channel(address: str, tls: Tls | None, *options: tuple[str, Any]) -> grpc.aio.Channel:
    # The scheme keeps a host named `unix` from being read as a socket's path.
    target, chosen = f"dns:///{address}", _CHANNEL_OPTIONS + options
    if tls:
        return grpc.aio.secure_channel(target, tls.channel_credentials(), chosen)
    return grpc.aio.insecure_channel(target, chosen)


def blocking_channel(address: str, tls: Tls | None) -> grpc.Channel:
    if tls:
        return grpc.secure_channel(f"dns:///{address}", tls.channel_credentials(), _CHANNEL_OPTIONS)
    return grpc.insecure_channel(f"dns:///{address}", _CHANNEL_OPTIONS)


def _read(path: Path | None) -> bytes | None:
    return path.read_bytes() if path else None
