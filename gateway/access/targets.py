"""The entries of `notify`, with their URLs and secrets read from the environment."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from skillway.gateway.access.config import NotifyConfig

_LEAST_KEY_BYTES = 24


@dataclass(frozen=True, slots=True)
class Target:
    """A webhook that gets notifications."""

    # The id of its queue in the store, which is the same at every gateway.
    key: str
    # Its position in the file, such as `notify.0`, for logs and metrics.
    name: str
    config: NotifyConfig
    url: str = field(repr=False)
    secret: bytes | None = field(repr=False)


def target_keys(entries: Sequence[NotifyConfig]) -> Iterator[str]:
    """Each entry's queue id, which survives a change of its secret, patterns or `url_env` value."""
    seen: Counter[str] = Counter()
    for entry in entries:
        address = entry.url or f"${entry.url_env}"
        seen[address] += 1
        yield hashlib.blake2s(f"{seen[address]} {address}".encode(), digest_size=16).hexdigest()


def signing_key(secret: str) -> bytes:
    """The key in a secret of the form that Standard Webhooks gives: `whsec_` and base64."""
    text = secret.removeprefix("whsec_")
    try:
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < _LEAST_KEY_BYTES:
        raise ValueError(
            f"the secret must be {_LEAST_KEY_BYTES} or more bytes in base64; "
            "make one with `echo whsec_$(openssl rand -base64 32)`"
        )
    return key
