"""Gathers the metrics of the gateway's parts."""

import math
import time

from prometheus_client.core import CounterMetricFamily

from skillway.discovery.synchronizer import Synchronizer
from skillway.gateway.access.access import Access
from skillway.gateway.app.call_path import CallPath
from skillway.gateway.jobs.scheduler import Scheduler
from skillway.gateway.store.store import Store
from skillway.gateway.telemetry.loop_lag import LoopLag
from skillway.gateway.telemetry.metrics import Reading


def readings(
    access: Access,
    consul: Synchronizer,
    store: Store,
    path: CallPath,
    jobs: Scheduler,
    lag: LoopLag,
) -> list[Reading]:
    def age() -> float:
        return time.time() - consul.answered_at if consul.answered_at else math.inf

    return [
        Reading(
            "consul_up", "Whether Consul answers and allows all.", lambda: not consul.outage.active
        ),
        Reading("discovery_age_seconds", "Time since Consul last answered.", age),
        Reading("store_up", "Whether the store answers.", lambda: not store.database.outage.active),
        Reading(
            "config_ok", "Whether the config file is in force.", lambda: not access.config_problem
        ),
        Reading("calls_in_flight", "Calls being served.", lambda: path.admission.in_flight),
        Reading("jobs_running", "Jobs that this gateway runs.", lambda: jobs.running),
        Reading("bytes_in_flight", "Memory held by requests.", lambda: path.capacity.budget.held),
        Reading(
            "loop_lag_seconds", "The event loop's longest delay in the last minute.", lag.worst
        ),
        Reading(
            "audit_dropped",
            "Audit rows that were lost.",
            lambda: store.audit.dropped,
            CounterMetricFamily,
        ),
    ]
