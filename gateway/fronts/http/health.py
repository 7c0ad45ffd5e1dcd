"""Probes, metrics and the health of skills."""

import msgspec
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from skillway.gateway.calls.call import Requester
from skillway.gateway.control.health_report import HealthReporter
from skillway.gateway.dispatch.lifecycle import Lifecycle
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, json_reply, read_query
from skillway.gateway.telemetry.metrics import Metrics


class _Query(msgspec.Struct):
    skill: str | None = None


def health_endpoints(
    lifecycle: Lifecycle, metrics: Metrics, reporter: HealthReporter
) -> list[Endpoint]:
    async def alive(request: web.Request, requester: Requester) -> web.Response:
        return json_reply({"status": "ok"})

    async def ready(request: web.Request, requester: Requester) -> web.Response:
        if lifecycle.ready:
            return json_reply({"status": "ok"})
        return json_reply({"status": "draining" if lifecycle.draining else "starting"}, 503)

    async def scrape(request: web.Request, requester: Requester) -> web.Response:
        body = await metrics.scrape(requester.identity.grants)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def skills(request: web.Request, requester: Requester) -> web.Response:
        skill = read_query(request, _Query).skill
        return json_reply(await reporter.report(requester.identity, skill))

    return [
        Endpoint("GET", "/healthz", Rule.PUBLIC, alive),
        Endpoint("GET", "/readyz", Rule.PUBLIC, ready),
        Endpoint("GET", "/metrics", Rule.CALLER, scrape, needs_snapshot=False),
        Endpoint("GET", "/v1/health", Rule.CALLER, skills),
    ]
