"""Where a gateway is between its start and its exit."""

import asyncio

from skillway.contracts.errors import TRY_AGAIN, Code, Refusal, Stage


class Lifecycle:
    """The flags by which the fronts report readiness and refuse requests."""

    def __init__(self) -> None:
        self.has_snapshot = False
        # Load balancers are being told to look elsewhere; requests are still served.
        self.draining = False
        # No new request is taken. A stream that would otherwise never end must end now.
        self.closing = asyncio.Event()

    @property
    def ready(self) -> bool:
        return self.has_snapshot and not self.draining

    def require_snapshot(self) -> None:
        if not self.has_snapshot:
            message = "The gateway has not read its skills from Consul yet."
            raise Refusal(Code.UNAVAILABLE, Stage.ROUTE, message, advice=TRY_AGAIN, retryable=True)

    def require_open(self) -> None:
        if self.closing.is_set():
            message = "This gateway is shutting down."
            raise Refusal(Code.UNAVAILABLE, Stage.ROUTE, message, advice=TRY_AGAIN, retryable=True)
