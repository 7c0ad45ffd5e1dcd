"""Builds the MCP front."""

import os
from typing import TYPE_CHECKING

from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.access import Access
from skillway.gateway.dispatch.approvals import Approvals
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.dispatch.lifecycle import Lifecycle
from skillway.gateway.fronts.gate import Gate
from skillway.gateway.fronts.http.endpoint import Endpoint
from skillway.gateway.fronts.mcp.endpoints import mcp_endpoints
from skillway.gateway.fronts.mcp.notices import Changes
from skillway.gateway.fronts.tools import Tools
from skillway.gateway.jobs.service import Jobs
from skillway.gateway.routing.router import Router
from skillway.gateway.store.sent_back import SentBack
from skillway.gateway.store.sessions import Sessions

if TYPE_CHECKING:
    from skillway.gateway.fronts.mcp.transport import Transport


def build_mcp(
    gate: Gate,
    access: Access,
    lifecycle: Lifecycle,
    catalogue: Catalogue,
    router: Router,
    tools: Tools,
    dispatcher: Dispatcher,
    approvals: Approvals,
    jobs: Jobs,
    sessions: Sessions,
    sent_back: SentBack,
) -> list[Endpoint]:
    changes = Changes(catalogue, router, gate, lifecycle)
    sent_back.subscribe(changes.tell_session)

    def load() -> "Transport":
        from skillway.gateway.fronts.mcp.confirmation import Questions
        from skillway.gateway.fronts.mcp.handlers import Handlers
        from skillway.gateway.fronts.mcp.tasks import TaskHandlers
        from skillway.gateway.fronts.mcp.transport import Transport

        questions = Questions(approvals, sessions, lifecycle)
        tasks = TaskHandlers(jobs, approvals, catalogue)
        handlers = Handlers(gate, access, catalogue, tools, dispatcher, questions, changes, tasks)
        return Transport(handlers.server(), access, catalogue, questions, changes)

    return mcp_endpoints(load, lazy=os.environ.get("SKILLWAY_LAZY_MCP") == "1")
