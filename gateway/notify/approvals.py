"""Puts `approval.requested` in the outbox when a held call can be answered."""

import asyncio
import logging

from skillway.gateway.calls.record import CallRecord
from skillway.gateway.store.approvals import HeldCall, HeldCalls
from skillway.gateway.store.database import PROBE_SECONDS, StoreDown
from skillway.gateway.store.outbox import Notification, Outbox

log = logging.getLogger(__name__)

_MOST_QUEUED = 10_000


class ApprovalEvents:
    """Observes calls. It only queues an id, so no call waits for the outbox."""

    def __init__(self, held_calls: HeldCalls, outbox: Outbox) -> None:
        self._held_calls = held_calls
        self._outbox = outbox
        self._ids: asyncio.Queue[str] = asyncio.Queue(_MOST_QUEUED)

    def observe(self, record: CallRecord) -> None:
        # A held step can be answered only once its outermost workflow has succeeded.
        if record.call.requester.identity.parent:
            return
        if error := record.result.error:
            ids = [error.approval_id] if error.approval_id else []
        else:
            ids = [each for a in record.attempts for step in a.steps for each in step.held]
        for approval_id in ids:
            try:
                self._ids.put_nowait(approval_id)
            except asyncio.QueueFull:
                log.error("Nobody is told of approval %s, as the store is behind.", approval_id)

    async def run(self) -> None:
        while True:
            approval_id = await self._ids.get()
            while not await self._announce(approval_id):  # noqa: ASYNC110 (a retry)
                await asyncio.sleep(PROBE_SECONDS)
            self._ids.task_done()

    async def drain(self) -> None:
        await self._ids.join()

    async def _announce(self, approval_id: str) -> bool:
        try:
            # The store returns only a call that still waits and can be answered.
            if held := await self._held_calls.get(approval_id):
                await self._outbox.put(_requested(held))
        except StoreDown:
            return False
        except Exception:
            log.exception("Nobody is told of approval %s", approval_id)
        return True


def _requested(held: HeldCall) -> Notification:
    data = {
        "reason": f"A call of {held.skill} by {held.caller} waits for a person's yes.",
        "id": held.id,
        "version": held.version,
        "path": "#/approvals",
    }
    # A call with an idempotency key gets the same id when it is held again after it has expired.
    event_id = f"approval {held.id} {held.created_at}"
    return Notification(event_id, "approval.requested", held.created_at, [held.skill], data)
