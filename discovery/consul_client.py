"""py-consul's client, with a bounded pool, Unix sockets and a token that may change."""

import ssl
from typing import Any

import aiohttp
import consul.aio
import consul.base

from skillway.contracts.errors import SkillwayError
from skillway.discovery.consul_settings import ConsulSettings


class ConsulClient(consul.aio.Consul):  # type: ignore[misc]
    """A Consul client that opens connections on demand, up to `connections`."""

    def __init__(self, settings: ConsulSettings, connections: int) -> None:
        self._settings = settings
        self._connections = connections
        # Without a host, py-consul would parse the environment again.
        super().__init__(host=settings.address.host)
        # The transport adds the token instead.
        self.token = None

    def http_connect(self, *_: object) -> "_Transport":
        return _Transport(self._settings, self._connections)


class _Transport(consul.aio.HTTPClient):  # type: ignore[misc]
    def __init__(self, settings: ConsulSettings, connections: int) -> None:
        # The parent's constructor would open a session that speaks only TCP.
        consul.base.HTTPClient.__init__(self)
        self._settings = settings
        self.base_uri = settings.url
        self._session = aiohttp.ClientSession(
            connector=aiohttp.UnixConnector(settings.socket, limit=connections)
            if settings.socket
            else aiohttp.TCPConnector(ssl=_tls(settings), limit=connections)
        )
        # aiohttp would silently repeat a request whose connection broke. A watch would then wait on
        # an index that a restarted Consul never had, and a write might be made twice.
        self._session._retry_connection = False

    async def _request(
        self, callback: Any, method: str, uri: str, headers: dict[str, str] | None, **more: Any
    ) -> Any:
        # Add the token here, as some of py-consul's requests omit it and none notices a new one.
        if token := self._settings.current_token():
            headers = {**(headers or {}), "X-Consul-Token": token}
        return await super()._request(callback, method, uri, headers, **more)


def _tls(settings: ConsulSettings) -> ssl.SSLContext | bool:
    if not settings.https:
        return True
    context = ssl.create_default_context()
    if not settings.verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    try:
        if isinstance(settings.verify, str):
            context.load_verify_locations(settings.verify)
        if settings.client_certificate:
            context.load_cert_chain(*settings.client_certificate)
    except OSError as error:
        raise SkillwayError(f"Cannot read Consul's TLS files: {error}.") from None
    return context
