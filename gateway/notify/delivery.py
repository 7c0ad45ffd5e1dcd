"""Empties the outbox. Each target has a task of its own, so a slow one delays no other."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Callable, Iterator, Sequence

from prometheus_client.core import GaugeMetricFamily, Metric

from skillway.clock import Clock
from skillway.gateway.access.targets import Target
from skillway.gateway.notify.webhook import TIMEOUT_SECONDS, post
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.outbox import Backlog, Lease, Outbox, Subscription
from skillway.tasks import Tasks

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
# Long enough for a POST that times out, and for the store's writes before and after it.
LEASE_SECONDS = TIMEOUT_SECONDS + 10
LONGEST_WAIT = 300
_SUBSCRIBE_SECONDS = 30


def retry_delay(earlier_failures: int, asked: float) -> float:
    """A delay that doubles from one second, or the longer one that the target asked for."""
    return min(max(2.0 ** min(earlier_failures, 16), asked), LONGEST_WAIT)


class Delivery:
    """Sends events to the targets in this gateway's config, and collects their gauges."""

    def __init__(
        self,
        targets: Callable[[], Sequence[Target]],
        outbox: Outbox,
        public_url: str,
        tasks: Tasks,
        clock: Clock,
    ) -> None:
        self._targets = targets
        self._outbox = outbox
        self._public_url = public_url
        self._tasks = tasks
        self._clock = clock
        self._subscribed: Sequence[Target] = ()
        self._subscribed_at = -math.inf
        self._backlogs: dict[str, Backlog] = {}
        self._sending: dict[str, asyncio.Task[None]] = {}

    async def poll(self) -> None:
        """Call every `POLL_SECONDS`. Raises `StoreDown`."""
        if not (targets := self._targets()):
            return
        await self._subscribe(targets)
        self._backlogs = await self._outbox.backlogs([target.key for target in targets])
        self._sending = {key: task for key, task in self._sending.items() if not task.done()}
        for key, backlog in self._backlogs.items():
            if key not in self._sending and backlog.due_at <= self._clock.time():
                self._sending[key] = self._tasks.spawn(self._send_all(key))

    def collect(self) -> Iterator[Metric]:
        count = GaugeMetricFamily(
            "skillway_notifications_undelivered",
            "Events that wait for a target.",
            labels=["target"],
        )
        age = GaugeMetricFamily(
            "skillway_notifications_oldest_seconds",
            "The age of the oldest event that waits for a target.",
            labels=["target"],
        )
        now = self._clock.time()
        for target in self._targets():
            backlog = self._backlogs.get(target.key)
            count.add_metric([target.name], backlog.count if backlog else 0)
            age.add_metric([target.name], max(0, now - backlog.oldest_at) if backlog else 0)
        yield count
        yield age

    async def _subscribe(self, targets: Sequence[Target]) -> None:
        now = self._clock.monotonic()
        if targets != self._subscribed or now - self._subscribed_at >= _SUBSCRIBE_SECONDS:
            await self._outbox.subscribe(
                {t.key: Subscription(t.config.events, t.config.skills) for t in targets}
            )
            self._subscribed, self._subscribed_at = targets, now

    async def _send_all(self, key: str) -> None:
        # If the store fails, the lease lapses and the event is sent again.
        with contextlib.suppress(StoreDown):
            # The target is looked up for each event, since the config may have changed.
            while target := next((t for t in self._targets() if t.key == key), None):
                lease = await self._outbox.lease(key, LEASE_SECONDS)
                if lease is None or not await self._send(target, lease):
                    return

    async def _send(self, target: Target, lease: Lease) -> bool:
        failure = await post(target, lease.notification, self._public_url, self._clock.time())
        if failure is None:
            await self._outbox.delivered(lease)
            if lease.failures:
                log.info("The webhook %s takes notifications again.", target.name)
            return True
        delay = retry_delay(lease.failures, failure.retry_after)
        log.warning(
            "The webhook %s did not take a notification: %s. The next try is in %g s.",
            target.name,
            failure.cause,
            delay,
        )
        await self._outbox.failed(lease, delay)
        return False
