"""What a served process needs from each skill, whichever language it is written in."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from skillway.contracts.contract import Contract
from skillway.contracts.errors import Failure
from skillway.protos.skill_pb2 import SkillServiceInvokeRequest
from skillway.transport.tracing import Span

ReadyCheck = Callable[[], Awaitable[bool]]


class Runner(Protocol):
    contract: Contract
    # All must hold. Skills may share one, which is then asked once for them all.
    ready_checks: Sequence[ReadyCheck]

    async def run(
        self, request: SkillServiceInvokeRequest, timeout: float, span: Span
    ) -> str | Failure:
        """The data as JSON, or a failure. `unavailable` and `overloaded` mean never started."""
