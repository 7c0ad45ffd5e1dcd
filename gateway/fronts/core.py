"""The parts of a gateway that its fronts translate for."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from skillway.discovery.catalogue import Catalogue
from skillway.discovery.snapshot import SkillView
from skillway.gateway.access.access import Access
from skillway.gateway.calls.call import Requester
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.control.operations import Operations
from skillway.gateway.dispatch.approvals import Approvals
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.dispatch.lifecycle import Lifecycle
from skillway.gateway.dispatch.session_context import SessionContext
from skillway.gateway.routing.router import Router
from skillway.gateway.store.store import Store
from skillway.gateway.telemetry.auditing import Auditor
from skillway.gateway.upstream.balancer import Balancer
from skillway.transport.tracing import Tracing

# The offered skills that best fit a query, at most so many, the best first.
ToolSearch = Callable[[Requester, str, int], Awaitable[Sequence[SkillView]]]


@dataclass(frozen=True, slots=True)
class Core:
    access: Access
    catalogue: Catalogue
    balancer: Balancer
    router: Router
    dispatcher: Dispatcher
    approvals: Approvals
    session_context: SessionContext
    editor: RouteEditor
    operations: Operations
    auditor: Auditor
    store: Store
    tracing: Tracing
    lifecycle: Lifecycle
