"""Probes and metrics."""

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from skillway.gateway.calls.call import Requester
from skillway.gateway.dispatch.lifecycle import Lifecycle
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, json_reply
from skillway.gateway.telemetry.metrics import Metrics


def health_endpoints(lifecycle: Lifecycle, metrics: Metrics) -> list[Endpoint]:
    async def alive(request: web.Request, requester: Requester) -> web.Response:
        return json_reply({"status": "ok"})

    async def ready(request: web.Request, requester: Requester) -> web.Response:
        if lifecycle.ready:
            return json_reply({"status": "ok"})
        return json_reply({"status": "draining" if lifecycle.draining else "starting"}, 503)

    async def scrape(request: web.Request, requester: Requester) -> web.Response:
        body = await metrics.scrape(requester.identity.grants)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    return [
        Endpoint("GET", "/healthz", Rule.PUBLIC, alive),
        Endpoint("GET", "/readyz", Rule.PUBLIC, ready),
        Endpoint("GET", "/metrics", Rule.CALLER, scrape, needs_snapshot=False),
    ]
