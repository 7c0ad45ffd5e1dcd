"""Builds and runs notifications."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from skillway.clock import Clock
from skillway.gateway.access.access import Access
from skillway.gateway.notify.approvals import ApprovalEvents
from skillway.gateway.notify.delivery import POLL_SECONDS, Delivery
from skillway.gateway.store.store import Store, when_possible
from skillway.tasks import Tasks

_DRAIN_SECONDS = 2


@dataclass(frozen=True, slots=True)
class Notifier:
    approvals: ApprovalEvents
    delivery: Delivery


@asynccontextmanager
async def open_notifier(
    access: Access, store: Store, public_url: str, clock: Clock
) -> AsyncIterator[Notifier]:
    async with Tasks() as tasks:
        approvals = ApprovalEvents(store.held_calls, store.outbox)
        delivery = Delivery(lambda: access.targets, store.outbox, public_url, tasks, clock)
        poll = when_possible(delivery.poll)
        # The outbox must know this gateway's targets before its first event.
        await poll()
        tasks.every(POLL_SECONDS, poll)
        tasks.spawn(approvals.run())
        try:
            yield Notifier(approvals, delivery)
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(approvals.announce(), _DRAIN_SECONDS)
