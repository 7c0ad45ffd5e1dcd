"""Builds the call path and what it stands on."""

from contextlib import AsyncExitStack
from dataclasses import dataclass

from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import Connection
from skillway.discovery.contract_store import ContractStore
from skillway.discovery.route_store import RouteStore
from skillway.discovery.synchronizer import Synchronizer
from skillway.gateway.access.access import RELOAD_SECONDS, Access
from skillway.gateway.access.rate_limits import RateLimiter
from skillway.gateway.app.settings import Settings
from skillway.gateway.control.deploys import CHECK_SECONDS, Deploys
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.control.operations import Operations
from skillway.gateway.control.snapshot_keeper import SAVE_SECONDS, SnapshotKeeper
from skillway.gateway.dispatch.admission import Admission
from skillway.gateway.dispatch.approvals import Approvals
from skillway.gateway.dispatch.attempts import Attempts
from skillway.gateway.dispatch.confirmation import Confirmation
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.dispatch.idempotency import UPKEEP_SECONDS, Idempotency
from skillway.gateway.dispatch.lifecycle import Lifecycle
from skillway.gateway.dispatch.pipeline import Pipeline
from skillway.gateway.dispatch.sender import Sender
from skillway.gateway.dispatch.session_context import SessionContext
from skillway.gateway.fronts.core import Core
from skillway.gateway.fronts.metrics import Metrics
from skillway.gateway.routing.router import Router
from skillway.gateway.store.signing_key import load_signer
from skillway.gateway.store.store import open_store
from skillway.gateway.telemetry.auditing import Auditor
from skillway.gateway.upstream.balancer import SWEEP_SECONDS, Balancer
from skillway.tasks import Tasks
from skillway.transport.tracing import Tracing


@dataclass(frozen=True, slots=True)
class Assembly:
    """What each feature of the gateway is built from."""

    settings: Settings
    core: Core
    consul: Connection
    synchronizer: Synchronizer
    # With retry budgets of its own, which copies of calls may spend.
    attempts: Attempts
    metrics: Metrics
    # Both end after the gateway has drained.
    tasks: Tasks
    stack: AsyncExitStack


async def assemble(
    settings: Settings, access: Access, own_address: str, stack: AsyncExitStack
) -> Assembly:
    """`own_address` is where skills send their nested calls."""
    store = await stack.enter_async_context(open_store(settings.store, settings.audit_days))
    signer = await load_signer(store.database, settings.mesh.name)
    consul = await stack.enter_async_context(Connection(settings.consul, settings.mesh))
    tasks = await stack.enter_async_context(Tasks())
    tracing = Tracing.from_environment("skillway-gateway")

    catalogue = Catalogue()
    balancer = Balancer(catalogue, tasks, settings.skill_tls)
    keeper = SnapshotKeeper(catalogue, balancer, store.snapshot)
    await keeper.restore()
    stack.push_async_callback(keeper.save)
    auditor = Auditor(store.audit, catalogue)
    synchronizer = Synchronizer(consul, catalogue, signer.public_key, auditor.route)

    router = Router(catalogue, balancer, store.sessions)
    sender = Sender(signer, access, own_address)
    path = Pipeline(
        access,
        catalogue,
        router,
        RateLimiter(),
        Admission(),
        Idempotency(store.idempotency),
        SessionContext(store.sessions, router),
        Confirmation(store.held_calls, catalogue, balancer),
        auditor,
        Attempts(balancer, sender, tracing),
    )
    dispatcher = Dispatcher(path, tracing)
    dispatcher.observe(auditor.call)
    editor = RouteEditor(RouteStore(consul), catalogue, keeper, auditor, tasks)
    core = Core(
        access,
        catalogue,
        balancer,
        router,
        dispatcher,
        Approvals(store.held_calls, dispatcher, access, auditor, tasks),
        path.context,
        editor,
        Operations(editor, catalogue, balancer, ContractStore(consul), store.audit),
        auditor,
        store,
        tracing,
        Lifecycle(),
    )

    synchronizer.start(tasks)
    tasks.every(RELOAD_SECONDS, access.reload)
    tasks.every(SWEEP_SECONDS, balancer.sweep)
    tasks.every(SAVE_SECONDS, keeper.save)
    tasks.every(UPKEEP_SECONDS, path.idempotency.upkeep)
    tasks.every(
        CHECK_SECONDS, Deploys(editor, catalogue, balancer, router, settings.stand_in_seconds).check
    )
    metrics = Metrics(core, synchronizer, path.admission)
    attempts = Attempts(balancer, sender, tracing)
    return Assembly(settings, core, consul, synchronizer, attempts, metrics, tasks, stack)
