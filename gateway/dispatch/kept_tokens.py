"""The tokens of users whose calls are held. They are kept in memory, and never stored."""

from cachetools import TLRUCache

from skillway.clock import Clock
from skillway.contracts.limits import KIB, MIB
from skillway.gateway.access.identity import Token

# By approval id.
KeptTokens = TLRUCache[str, Token]

_MOST_BYTES = 16 * MIB
# A token with less time left could expire between the check and the call.
_LEAST_SECONDS = 1


def kept_tokens(clock: Clock) -> KeptTokens:
    return TLRUCache(
        _MOST_BYTES,
        lambda _, token, __: token.expires_at - _LEAST_SECONDS,
        clock.time,
        lambda token: KIB + len(token.text),
    )
