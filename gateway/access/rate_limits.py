"""How often a caller may call each skill, counted by each gateway for itself."""

import math
import time

from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.gateway.access.identity import Identity


class RateLimiter:
    def __init__(self) -> None:
        self._windows = MovingWindowRateLimiter(MemoryStorage())

    def count(self, identity: Identity, skill: str) -> None:
        rates = {rate for skills, rate in identity.grants.rate_limits if skill in skills}
        for rate in rates:
            if not self._windows.test(rate, identity.caller, skill):
                free_at = self._windows.get_window_stats(rate, identity.caller, skill).reset_time
                seconds = max(1, math.ceil(free_at - time.time()))
                raise Refusal(
                    Code.RATE_LIMITED,
                    Stage.AUTHORIZE,
                    f"{identity.caller} may call {skill} {rate}.",
                    advice=f"Try again in {seconds} s.",
                    retryable=True,
                    details={"retry_after": seconds},
                )
        for rate in rates:
            self._windows.hit(rate, identity.caller, skill)
