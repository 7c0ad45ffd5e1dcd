"""Builds the call path."""

from dataclasses import dataclass

from skillway.discovery.catalogue import Catalogue
from skillway.discovery.count_store import CountStore
from skillway.gateway.access.access import Access
from skillway.gateway.access.rate_limits import RateLimiter
from skillway.gateway.dispatch.admission import Admission
from skillway.gateway.dispatch.approvals import Approvals
from skillway.gateway.dispatch.attempts import Attempts
from skillway.gateway.dispatch.confirmation import Confirmation
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.dispatch.idempotency import UPKEEP_SECONDS, Idempotency
from skillway.gateway.dispatch.pipeline import Pipeline
from skillway.gateway.dispatch.sender import Sender
from skillway.gateway.dispatch.session_context import SessionContext
from skillway.gateway.rollout.shadow import Shadow
from skillway.gateway.rollout.stats import StatsCollector
from skillway.gateway.routing.router import Router
from skillway.gateway.store.store import Store
from skillway.gateway.telemetry.auditing import Auditor
from skillway.gateway.telemetry.call_counts import CallCounts
from skillway.gateway.upstream.balancer import Balancer
from skillway.tasks import Tasks
from skillway.transport.tracing import Tracing


@dataclass(frozen=True, slots=True)
class CallPath:
    router: Router
    admission: Admission
    session_context: SessionContext
    dispatcher: Dispatcher
    approvals: Approvals
    auditor: Auditor
    counts: CallCounts
    stats: StatsCollector


def build_call_path(
    access: Access,
    catalogue: Catalogue,
    balancer: Balancer,
    sender: Sender,
    store: Store,
    count_store: CountStore,
    tracing: Tracing,
    tasks: Tasks,
) -> CallPath:
    auditor, counts = Auditor(store.audit, catalogue), CallCounts(catalogue)
    # Copies get retry budgets of their own, so that they cannot spend those of live calls.
    shadow = Shadow(Attempts(balancer, sender, tracing), tracing, tasks)
    stats = StatsCollector(catalogue, balancer, count_store, shadow)
    router = Router(catalogue, balancer, store.sessions, stats.observe_pins)
    admission, context = Admission(), SessionContext(store.sessions, router)
    idempotency = Idempotency(store.idempotency)
    pipeline = Pipeline(
        access,
        catalogue,
        router,
        RateLimiter(),
        admission,
        idempotency,
        context,
        Confirmation(store.held_calls, catalogue, balancer),
        auditor,
        Attempts(balancer, sender, tracing),
    )
    dispatcher = Dispatcher(pipeline, (auditor.call, counts.observe, stats.observe), tracing)
    approvals = Approvals(store.held_calls, dispatcher, access, auditor, tasks)
    tasks.every(UPKEEP_SECONDS, idempotency.upkeep)
    return CallPath(router, admission, context, dispatcher, approvals, auditor, counts, stats)
