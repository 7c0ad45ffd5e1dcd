"""Tells a caller who it is, so that a client can offer only what its roles allow."""

from aiohttp import web

from skillway.gateway.access.access import Access
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, json_reply


def identity_endpoint(access: Access) -> Endpoint:
    async def identity(request: web.Request, requester: Requester) -> web.Response:
        who = requester.identity
        return json_reply(
            {
                "caller": who.caller,
                "user": who.user,
                "roles": who.grants.roles,
                "skills": who.grants.skills.patterns,
                "admin": who.grants.admin.patterns,
                "open": access.open,
            }
        )

    return Endpoint("GET", "/v1/identity", Rule.CALLER, identity, needs_snapshot=False)
