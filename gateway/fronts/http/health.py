"""Probes and metrics."""

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.core import Core
from skillway.gateway.fronts.http.endpoint import Endpoint, Rule, json_reply
from skillway.gateway.fronts.metrics import Metrics


def health_endpoints(core: Core, metrics: Metrics) -> list[Endpoint]:
    async def alive(request: web.Request, requester: Requester) -> web.Response:
        return json_reply({"status": "ok"})

    async def ready(request: web.Request, requester: Requester) -> web.Response:
        if core.lifecycle.ready:
            return json_reply({"status": "ok"})
        return json_reply({"status": "draining" if core.lifecycle.draining else "starting"}, 503)

    async def scrape(request: web.Request, requester: Requester) -> web.Response:
        body = await metrics.scrape(requester.identity.grants)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    return [
        Endpoint("GET", "/healthz", Rule.PUBLIC, alive),
        Endpoint("GET", "/readyz", Rule.PUBLIC, ready),
        Endpoint("GET", "/metrics", Rule.CALLER, scrape, needs_snapshot=False),
    ]
