"""Puts `approval.requested` in the outbox when a held call can be answered.

The store records which calls are still to be announced, so no event is lost if a gateway dies.
"""

import asyncio
import contextlib
import logging

from skillway.gateway.calls.record import CallRecord
from skillway.gateway.dispatch.approvers import waited_for
from skillway.gateway.store.approvals import HeldCalls
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.held_call import HeldCall
from skillway.gateway.store.outbox import Notification, Outbox

log = logging.getLogger(__name__)

# How often to look for held calls that another gateway has left unannounced.
_POLL_SECONDS = 5


class ApprovalEvents:
    """Announces held calls: at once for this gateway's own, and by polling for the others."""

    def __init__(self, held_calls: HeldCalls, outbox: Outbox) -> None:
        self._held_calls = held_calls
        self._outbox = outbox
        self._due = asyncio.Event()

    def observe(self, record: CallRecord) -> None:
        error = record.result.error
        steps = (step for attempt in record.attempts for step in attempt.steps)
        if (error and error.approval_id) or any(step.held for step in steps):
            self._due.set()

    async def run(self) -> None:
        while True:
            self._due.clear()
            try:
                await self.announce()
            except Exception:
                log.exception("Held calls could not be announced")
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._due.wait(), _POLL_SECONDS)

    async def announce(self) -> None:
        with contextlib.suppress(StoreDown):
            while held_calls := await self._held_calls.unannounced():
                for held in held_calls:
                    await self._outbox.put(_requested(held))
                await self._held_calls.mark_announced([held.id for held in held_calls])


def _requested(held: HeldCall) -> Notification:
    data = {
        "reason": f"A call of {held.skill} by {held.caller} waits for {waited_for(held)}.",
        "id": held.id,
        "version": held.version,
        "path": "#/approvals",
    }
    event_id = f"approval {held.id}"
    return Notification(event_id, "approval.requested", held.created_at, [held.skill], data)
