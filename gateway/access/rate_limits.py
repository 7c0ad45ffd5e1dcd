"""How often a caller, and each of its users, may call a skill. Each gateway counts for itself."""

import math
from bisect import bisect_right

from cachetools import LRUCache
from limits import RateLimitItem

from skillway.clock import Clock
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.gateway.access.identity import Identity

_MOST_USER_WINDOWS = 100_000

_Key = tuple[str | None, str | None, str, RateLimitItem]


class RateLimiter:
    """Moving-window rate limits.

    The in-memory storage of the `limits` library is not used, since it never forgets a key and
    often walks all of them.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # The times of the calls in each window, oldest first. Callers and users have separate
        # caches, so that a caller cannot evict its own window by naming many users.
        self._callers: LRUCache[_Key, list[float]] = LRUCache(_MOST_USER_WINDOWS)
        self._users: LRUCache[_Key, list[float]] = LRUCache(_MOST_USER_WINDOWS)

    def count(self, identity: Identity, skill: str) -> None:
        """Counts a call, or raises `Refusal`. A refused call counts against no limit."""
        caller, grants, now = identity.caller, identity.grants, self._clock.monotonic()
        # A verified user is the same person through every client.
        person = None if identity.verified else caller, identity.user
        counted = (
            (grants.rate_limits, self._callers, (caller, None), caller),
            (grants.user_rate_limits, self._users, person, "Each user"),
        )
        windows = []
        for rates, kept, owner, who in counted:
            for rate in {rate for skills, rate in rates if skill in skills}:
                times = kept.setdefault((*owner, skill, rate), [])
                del times[: bisect_right(times, now - rate.get_expiry())]
                if len(times) >= rate.amount:
                    wait = (times[0] if times else now) + rate.get_expiry() - now
                    raise _limited(f"{who} may call {skill} {rate}.", max(1, math.ceil(wait)))
                windows.append(times)
        for times in windows:
            times.append(now)


def _limited(message: str, seconds: int) -> Refusal:
    return Refusal(
        Code.RATE_LIMITED,
        Stage.AUTHORIZE,
        message,
        advice=f"Try again in {seconds} s.",
        retryable=True,
        details={"retry_after": seconds},
    )
