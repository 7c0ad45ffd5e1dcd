"""Builds the fronts, and gives each the parts that it uses."""

import os
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

from skillway.clock import SYSTEM_CLOCK
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.access import Access
from skillway.gateway.agent.chat import Chat
from skillway.gateway.agent.finder import Finder
from skillway.gateway.agent.loop import Agent
from skillway.gateway.agent.memory import Memory
from skillway.gateway.agent.repeats import Repeats
from skillway.gateway.agent.settings import ChatSettings
from skillway.gateway.app.call_path import CallPath
from skillway.gateway.app.chat import open_explainer, open_index, open_model
from skillway.gateway.app.control import Control
from skillway.gateway.app.mcp import build_mcp
from skillway.gateway.app.settings import Settings
from skillway.gateway.control.health_report import HealthReporter
from skillway.gateway.control.recent_calls import RecentCalls
from skillway.gateway.control.review import Review
from skillway.gateway.dispatch.lifecycle import Lifecycle
from skillway.gateway.fronts.console.endpoints import console_endpoints
from skillway.gateway.fronts.gate import Gate
from skillway.gateway.fronts.grpc.chat import chat_rpc
from skillway.gateway.fronts.grpc.jobs import JobMethods
from skillway.gateway.fronts.grpc.service import GatewayService
from skillway.gateway.fronts.http.approvals import approval_endpoints
from skillway.gateway.fronts.http.audit import audit_endpoints
from skillway.gateway.fronts.http.calls import call_endpoints
from skillway.gateway.fronts.http.chat import chat_endpoints
from skillway.gateway.fronts.http.endpoint import Endpoint
from skillway.gateway.fronts.http.explain import explain_endpoint
from skillway.gateway.fronts.http.health import health_endpoints
from skillway.gateway.fronts.http.identity import identity_endpoint
from skillway.gateway.fronts.http.jobs import job_endpoints
from skillway.gateway.fronts.http.openapi.document import openapi_endpoint
from skillway.gateway.fronts.http.review import review_endpoints
from skillway.gateway.fronts.http.rollouts import rollout_endpoints
from skillway.gateway.fronts.http.routes import route_endpoints
from skillway.gateway.fronts.http.sign_in import ProtectedResource, sign_in_endpoints
from skillway.gateway.fronts.http.usage import usage_endpoint
from skillway.gateway.fronts.listing import Listings
from skillway.gateway.fronts.spool import DiskBudget
from skillway.gateway.fronts.tools import Tools
from skillway.gateway.jobs.service import Jobs
from skillway.gateway.store.store import Store
from skillway.gateway.telemetry.metrics import Metrics
from skillway.gateway.upstream.balancer import Balancer
from skillway.tasks import Outage, Tasks
from skillway.transport.tracing import Tracing


@dataclass(frozen=True, slots=True)
class Fronts:
    gate: Gate
    disk: DiskBudget
    endpoints: list[Endpoint]
    protected: ProtectedResource
    service: GatewayService
    # Chat's answers under way, which may still make calls.
    answers: Tasks


async def build_fronts(
    settings: Settings,
    access: Access,
    lifecycle: Lifecycle,
    catalogue: Catalogue,
    balancer: Balancer,
    path: CallPath,
    control: Control,
    jobs: Jobs,
    store: Store,
    consul_outage: Outage,
    metrics: Metrics,
    tracing: Tracing,
    stack: AsyncExitStack,
) -> Fronts:
    router, dispatcher, approvals = path.router, path.dispatcher, path.approvals
    operations = control.operations
    index = await open_index(catalogue, balancer, settings.embeddings, stack)
    finder = Finder(router, path.session_context, index, tracing)
    chosen, model, agent = ChatSettings.from_environment(os.environ), None, None
    if settings.model:
        model = open_model(settings.model, chosen, tracing, metrics.registry, stack)
        memory = Memory(store.chat_notes)
        agent = Agent(model, finder, memory, dispatcher, approvals, catalogue, access, chosen)
    chat = Chat(agent, Repeats(path.leases, store.chat_notes), path.auditor, tracing, SYSTEM_CLOCK)
    await stack.enter_async_context(chat.answers)
    explainer = await open_explainer(finder, model, chosen, catalogue, store, stack)

    gate = Gate(access, lifecycle, path.capacity, path.auditor, path.counts, tracing, SYSTEM_CLOCK)
    disk = DiskBudget(lambda: access.limits.bytes_in_flight)
    listings = Listings(router, balancer)
    tools = Tools(router, finder.search, dispatcher, access, tracing)
    recent = RecentCalls(catalogue, store.usage, store.latest_calls, SYSTEM_CLOCK)
    reporter = HealthReporter(router, balancer, recent, store.database, consul_outage, SYSTEM_CLOCK)
    protected = ProtectedResource(access, settings.public_url)
    endpoints = [
        *health_endpoints(lifecycle, metrics, reporter),
        *call_endpoints(access, listings, operations, tools, dispatcher, disk),
        *job_endpoints(access, jobs),
        *route_endpoints(operations, control.editor, SYSTEM_CLOCK),
        *approval_endpoints(approvals),
        *audit_endpoints(store.audit, store.scores, SYSTEM_CLOCK),
        usage_endpoint(store.usage, store.audit, SYSTEM_CLOCK),
        *chat_endpoints(access, chat),
        explain_endpoint(access, explainer),
        *rollout_endpoints(control.commands, control.history, control.feedback, SYSTEM_CLOCK),
        *review_endpoints(Review(operations, catalogue)),
        *build_mcp(
            gate,
            access,
            lifecycle,
            catalogue,
            router,
            tools,
            dispatcher,
            approvals,
            jobs,
            store.sessions,
            store.sent_back,
        ),
        *console_endpoints(access),
        *sign_in_endpoints(protected),
        identity_endpoint(access),
    ]
    endpoints.append(openapi_endpoint(endpoints))
    service = GatewayService(
        access,
        listings,
        router,
        operations,
        tools,
        dispatcher,
        approvals,
        control.feedback,
        JobMethods(jobs),
        partial(chat_rpc, chat),
        disk,
    )
    return Fronts(gate, disk, endpoints, protected, service, chat.answers)
