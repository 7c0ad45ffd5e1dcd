"""Builds the console, and the endpoints that describe the API to it and to other clients."""

from skillway.gateway.app.core import Assembly
from skillway.gateway.fronts.console.endpoints import console_endpoints
from skillway.gateway.fronts.http.endpoint import Endpoint
from skillway.gateway.fronts.http.identity import identity_endpoint
from skillway.gateway.fronts.http.openapi.document import openapi_endpoint


async def wire_console(assembly: Assembly) -> list[Endpoint]:
    return [*console_endpoints(), identity_endpoint(assembly.core), openapi_endpoint()]
