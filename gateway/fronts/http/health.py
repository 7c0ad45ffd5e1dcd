"""Probes, metrics and the health of skills."""

from typing import Literal

import msgspec
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from skillway.gateway.calls.call import Requester
from skillway.gateway.control.health_report import HealthReport, HealthReporter
from skillway.gateway.dispatch.lifecycle import Lifecycle
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, json_endpoint, json_reply, raw_endpoint
from skillway.gateway.fronts.http.openapi.spec import (
    Reply,
    Tag,
)
from skillway.gateway.telemetry.metrics import Metrics


class _Query(msgspec.Struct):
    skill: str | None = None


class _Probe(msgspec.Struct):
    status: Literal["ok", "starting", "draining"]


_READINESS = {200: Reply("Ready.", _Probe), 503: Reply("Starting or draining.", _Probe)}
_METRICS = Reply(
    "Without a role that has `metrics`, only those of the caller's skills.",
    other_media=["text/plain"],
)


def health_endpoints(
    lifecycle: Lifecycle, metrics: Metrics, reporter: HealthReporter
) -> list[Endpoint]:
    @json_endpoint("GET /healthz", Rule.PUBLIC, "isAlive", Tag.GATEWAY)
    async def alive(request: web.Request, requester: Requester) -> _Probe:
        """Whether the process answers."""
        return _Probe("ok")

    @raw_endpoint("GET /readyz", Rule.PUBLIC, "isReady", Tag.GATEWAY, _READINESS)
    async def ready(request: web.Request, requester: Requester) -> web.Response:
        """Whether this gateway should get requests."""
        if lifecycle.ready:
            return json_reply(_Probe("ok"))
        return json_reply(_Probe("draining" if lifecycle.draining else "starting"), 503)

    @raw_endpoint(
        "GET /metrics",
        Rule.CALLER,
        "getMetrics",
        Tag.GATEWAY,
        {200: _METRICS},
        needs_snapshot=False,
    )
    async def scrape(request: web.Request, requester: Requester) -> web.Response:
        """Prometheus metrics of this replica."""
        body = await metrics.scrape(requester.identity.grants)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    @json_endpoint("GET /v1/health", Rule.CALLER, "getHealth", Tag.SKILLS)
    async def skills(request: web.Request, requester: Requester, query: _Query) -> HealthReport:
        """The health, shares and recent calls of the skills that the caller may call."""
        return await reporter.report(requester.identity, query.skill)

    return [alive, ready, scrape, skills]
