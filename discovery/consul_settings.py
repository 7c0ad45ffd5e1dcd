"""Where Consul is and how to sign in to it, from the variables that Consul's own commands read."""

import contextlib
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import quote

from yarl import URL

from skillway.contracts.errors import SkillwayError
from skillway.transport.network import Address

_UNIX = "unix://"
_TOKEN_FRESH_SECONDS = 1


class TokenFile:
    """A token in a file that is replaced from time to time, as Vault's agent does."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._token = self._read()
        except (OSError, UnicodeError) as error:
            raise SkillwayError(
                f"Cannot read Consul's token ({error}). Check CONSUL_HTTP_TOKEN_FILE."
            ) from None
        self._read_at = time.monotonic()

    def current(self) -> str:
        if time.monotonic() - self._read_at > _TOKEN_FRESH_SECONDS:
            self._read_at = time.monotonic()
            # The file may be missing or empty for a moment while it is replaced.
            with contextlib.suppress(OSError, UnicodeError):
                self._token = self._read() or self._token
        return self._token

    def _read(self) -> str:
        return self._path.read_text(encoding="utf-8-sig").strip()


@dataclass(frozen=True, slots=True)
class ConsulSettings:
    """The address, token and TLS settings for reaching Consul."""

    # For a Unix socket, the host is its path, percent-encoded, and the port is 0.
    address: Address
    token: str | TokenFile | None = field(default=None, repr=False)
    https: bool = False
    # False skips the check of Consul's certificate; a path names its authority.
    verify: bool | str = True
    client_certificate: tuple[str, str] | None = None
    socket: str | None = None
    # The prefix that a reverse proxy puts before /v1.
    path: str = ""

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> Self:
        setting = environment.get
        place = setting("CONSUL_HTTP_ADDR") or "127.0.0.1:8500"
        token_file = setting("CONSUL_HTTP_TOKEN_FILE")
        token = setting("CONSUL_HTTP_TOKEN") or (
            TokenFile(Path(token_file)) if token_file else None
        )
        if place.startswith(_UNIX) and (socket := place.removeprefix(_UNIX)):
            return cls(Address(quote(socket, safe=""), 0), token, socket=socket)
        url, address = _parse(place, setting("CONSUL_HTTP_SSL", "").lower() in ("true", "1"))
        checked = setting("CONSUL_HTTP_SSL_VERIFY", "").lower() not in ("false", "0")
        certificate, key = setting("CONSUL_CLIENT_CERT"), setting("CONSUL_CLIENT_KEY")
        return cls(
            address,
            token,
            url.scheme == "https",
            checked and (setting("CONSUL_CACERT") or True),
            (certificate, key) if certificate and key else None,
            path=url.raw_path.rstrip("/"),
        )

    @property
    def location(self) -> str:
        """The address as it is shown in messages."""
        return _UNIX + self.socket if self.socket else f"{self.address}{self.path}"

    @property
    def url(self) -> str:
        if self.socket:
            return "http://localhost"
        return f"{'https' if self.https else 'http'}://{self.location}"

    def current_token(self) -> str | None:
        return self.token.current() if isinstance(self.token, TokenFile) else self.token


def _parse(place: str, https: bool) -> tuple[URL, Address]:
    """The default port is 80, or 443 with TLS, as for the `consul` command."""
    with contextlib.suppress(ValueError, SkillwayError):
        url = URL(place if "://" in place else f"http://{place}")
        if url.scheme in ("http", "https") and not (url.user or url.query_string):
            url = url.with_scheme("https") if https else url
            return url, Address.parse(f"{url.host_subcomponent or ''}:{url.port}")
    raise SkillwayError(
        "CONSUL_HTTP_ADDR is not an address. Write HOST:PORT, https://HOST or unix:///PATH."
    )
