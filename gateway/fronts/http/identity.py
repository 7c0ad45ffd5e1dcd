"""Tells a caller who it is, so that a client can offer only what its roles allow."""

from dataclasses import dataclass
from typing import Annotated

from aiohttp import web
from msgspec import Meta

from skillway.gateway.access.access import Access
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, json_endpoint
from skillway.gateway.fronts.http.openapi.spec import (
    Tag,
)


@dataclass(frozen=True, slots=True)
class _Identity:
    caller: str
    user: str | None
    roles: tuple[str, ...]
    skills: Annotated[tuple[str, ...], Meta(description="Patterns of the names that it may call.")]
    admin: Annotated[tuple[str, ...], Meta(description="Patterns of the names it administers.")]
    open: Annotated[bool, Meta(description="The gateway has no callers, and asks for no key.")]


def identity_endpoint(access: Access) -> Endpoint:
    @json_endpoint(
        "GET /v1/identity", Rule.CALLER, "getIdentity", Tag.GATEWAY, needs_snapshot=False
    )
    async def identity(request: web.Request, requester: Requester) -> _Identity:
        """Who the caller is, and what its roles allow."""
        who, grants = requester.identity, requester.identity.grants
        skills, admin = grants.skills.patterns, grants.admin.patterns
        return _Identity(who.caller, who.user, grants.roles, skills, admin, access.open)

    return identity
