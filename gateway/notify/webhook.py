"""One signed POST to a target."""

import hashlib
import os
from dataclasses import dataclass
from datetime import UTC, datetime

import aiohttp
import msgspec
from standardwebhooks import Webhook
from yarl import URL

from skillway.gateway.access.targets import Target
from skillway.gateway.notify.bodies import json_body, slack_body
from skillway.gateway.store.outbox import Notification
from skillway.transport.network import is_loopback

TIMEOUT_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Undelivered:
    """Why a POST failed."""

    # Safe to log: it holds nothing of the URL or of the reply's text.
    cause: str
    # The seconds that the target asked us to wait.
    retry_after: float = 0


async def post(
    target: Target, notification: Notification, public_url: str, now: float
) -> Undelivered | None:
    form = slack_body if target.config.format == "slack" else json_body
    body = msgspec.json.encode(form(notification, public_url))
    headers = _headers(notification.id, body, target.secret, now)
    try:
        async with (
            aiohttp.ClientSession(
                timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
                # Honour HTTPS_PROXY, which is often the only way out of a company's network.
                trust_env=not is_loopback(URL(target.url).host or ""),
                auto_decompress=False,
            ) as session,
            session.post(target.url, data=body, headers=headers, allow_redirects=False) as reply,
        ):
            # The reply's body is never read, so its size does not matter.
            return None if 200 <= reply.status < 300 else _refusal(reply)
    except TimeoutError:
        return Undelivered(f"it did not answer within {TIMEOUT_SECONDS} s")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return Undelivered(_cause(error))


def _headers(event_id: str, body: bytes, secret: bytes | None, now: float) -> dict[str, str]:
    # The id is hashed, since Standard Webhooks allows no dot in it.
    message_id = f"msg_{hashlib.blake2s(event_id.encode(), digest_size=16).hexdigest()}"
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "skillway",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now)),
    }
    if secret:
        sent_at = datetime.fromtimestamp(int(now), UTC)
        headers["webhook-signature"] = Webhook(secret).sign(message_id, sent_at, body.decode())
    return headers


def _refusal(reply: aiohttp.ClientResponse) -> Undelivered:
    cause = f"it answered {reply.status}"
    if 300 <= reply.status < 400:
        cause += ", and redirects are not followed"
    wait = reply.headers.get("Retry-After", "")
    return Undelivered(cause, float(wait) if wait.isdecimal() else 0)


def _cause(error: Exception) -> str:
    """Describes the error without its own text, which quotes the URL."""
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name was not found"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "its certificate is not trusted; see SSL_CERT_FILE"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return f"the request failed with {type(error).__name__}"
