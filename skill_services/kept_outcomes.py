"""Keeps a large outcome until its gateway has room for it.

A gateway cannot know a result's size before the call. If every process sent large results unasked,
a burst of them would exhaust its memory.
"""

import asyncio
import contextlib
import secrets

from skillway.protos.skill_pb2 import KeptOutcome, SkillServiceInvokeResponse

_QUIET_SECONDS = 10


class KeptOutcomes:
    """Large outcomes that wait for the `Collect` RPC, each until it expires."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[SkillServiceInvokeResponse, asyncio.TimerHandle]] = {}
        self._collected = asyncio.Event()

    async def wait_until_collected(self) -> None:
        """Gives up if nothing is collected for a while, since the gateway may have died."""
        with contextlib.suppress(TimeoutError):
            while self._kept:
                self._collected.clear()
                async with asyncio.timeout(_QUIET_SECONDS):
                    await self._collected.wait()

    def keep(self, outcome: SkillServiceInvokeResponse, size: int, seconds: float) -> KeptOutcome:
        key = secrets.token_hex(16)
        self._kept[key] = (
            outcome,
            asyncio.get_running_loop().call_later(seconds, self._kept.pop, key),
        )
        return KeptOutcome(id=key, bytes=size)

    def collect(self, key: str) -> SkillServiceInvokeResponse | None:
        if key not in self._kept:
            return None
        outcome, expiry = self._kept.pop(key)
        expiry.cancel()
        self._collected.set()
        return outcome
