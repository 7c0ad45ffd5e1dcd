"""Builds the call path."""

from dataclasses import dataclass
from random import Random

from skillway.clock import Clock
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import Connection
from skillway.discovery.count_store import CountStore
from skillway.gateway.access.access import Access
from skillway.gateway.access.rate_limits import RateLimiter
from skillway.gateway.capacity.admission import Admission
from skillway.gateway.capacity.allowance import Capacity
from skillway.gateway.capacity.budget import ByteBudget
from skillway.gateway.capacity.turns import Turns
from skillway.gateway.control.stand_in_counts import StandInCounts
from skillway.gateway.dispatch.approvals import Approvals
from skillway.gateway.dispatch.attempts import Attempts
from skillway.gateway.dispatch.checks import CallChecks
from skillway.gateway.dispatch.confirmation import Confirmation
from skillway.gateway.dispatch.dispatcher import Dispatcher, Observer
from skillway.gateway.dispatch.following import Follower
from skillway.gateway.dispatch.held_runs import RESUME_SECONDS, HeldRuns
from skillway.gateway.dispatch.idempotency import Idempotency
from skillway.gateway.dispatch.job_port import JobPort
from skillway.gateway.dispatch.kept_tokens import kept_tokens
from skillway.gateway.dispatch.leases import UPKEEP_SECONDS, Leases
from skillway.gateway.dispatch.pipeline import Pipeline
from skillway.gateway.dispatch.policy import Policy
from skillway.gateway.dispatch.sender import Sender
from skillway.gateway.dispatch.session_context import SessionContext
from skillway.gateway.rollout.judging import Judging
from skillway.gateway.rollout.shadow import Shadow
from skillway.gateway.rollout.stats import StatsCollector
from skillway.gateway.routing.pinning import Pinning
from skillway.gateway.routing.router import Router
from skillway.gateway.store.store import Store, when_possible
from skillway.gateway.telemetry.auditing import Auditor
from skillway.gateway.telemetry.call_counts import CallCounts
from skillway.gateway.upstream.balancer import SWEEP_SECONDS, Balancer
from skillway.tasks import Tasks
from skillway.transport.tracing import Tracing


@dataclass(frozen=True, slots=True)
class CallPath:
    """The parts of the call path that the rest of the gateway is built from."""

    router: Router
    admission: Admission
    capacity: Capacity
    session_context: SessionContext
    leases: Leases
    dispatcher: Dispatcher
    follower: Follower
    policy: Policy
    approvals: Approvals
    auditor: Auditor
    counts: CallCounts
    stats: StatsCollector
    stand_in_counts: StandInCounts


def build_call_path(
    gateway_id: str,
    access: Access,
    catalogue: Catalogue,
    balancer: Balancer,
    sender: Sender,
    jobs: JobPort,
    store: Store,
    consul: Connection,
    tracing: Tracing,
    tasks: Tasks,
    clock: Clock,
    random: Random,
    *more_observers: Observer,
) -> CallPath:
    auditor, counts = Auditor(store.audit, catalogue, clock, random), CallCounts(catalogue)
    policy, tokens = Policy(access, catalogue, tasks), kept_tokens(clock)
    follower = Follower(balancer, sender, clock)
    # Shadow copies get their own retry budgets, so that they cannot spend those of live calls.
    shadow = Shadow(
        Attempts(balancer, sender, follower, policy, clock),
        policy,
        auditor,
        tracing,
        tasks,
        clock,
        random,
    )
    stats = StatsCollector(
        catalogue,
        balancer,
        CountStore(consul, "counts", gateway_id),
        shadow,
        store.sent_back,
        clock,
    )
    router = Router(
        catalogue,
        balancer,
        Pinning(store.sessions, store.sent_back, stats.observe_pins, random),
        clock,
        random,
    )
    stand_in_counts = StandInCounts(CountStore(consul, "stand-ins", gateway_id), router)
    admission, leases = Admission(), Leases(store.idempotency)
    capacity = Capacity(
        ByteBudget(lambda: access.limits.bytes_in_flight), Turns(tasks, clock), clock
    )
    context = SessionContext(store.sessions, router)
    pipeline = Pipeline(
        access,
        catalogue,
        router,
        CallChecks(access, catalogue, router, RateLimiter(clock), policy, clock),
        admission,
        capacity.turns,
        Idempotency(leases, tasks),
        context,
        policy,
        Confirmation(store.held_calls, catalogue, balancer, policy, tokens, clock),
        auditor,
        Attempts(balancer, sender, follower, policy, clock),
        follower,
        jobs,
        clock,
    )
    observers: list[Observer] = [
        auditor.call,
        counts.observe,
        stats.observe,
        stand_in_counts.observe,
    ]
    observers += more_observers
    dispatcher = Dispatcher(pipeline, catalogue, admission, jobs, observers, tracing, clock, random)
    # Added last, because this observer sends its own calls through the dispatcher.
    observers.append(
        Judging(dispatcher, access, catalogue, stats, store.scores, tasks, clock).observe
    )
    runs = HeldRuns(
        store.held_calls,
        dispatcher,
        jobs,
        access,
        catalogue,
        policy,
        tokens,
        capacity,
        tasks,
        clock,
    )
    approvals = Approvals(store.held_calls, runs, policy, auditor, tasks, clock)
    tasks.every(RESUME_SECONDS, when_possible(runs.resume))
    tasks.every(SWEEP_SECONDS, balancer.sweep)
    tasks.every(UPKEEP_SECONDS, leases.upkeep)
    return CallPath(
        router,
        admission,
        capacity,
        context,
        leases,
        dispatcher,
        follower,
        policy,
        approvals,
        auditor,
        counts,
        stats,
        stand_in_counts,
    )
