"""Comparing contracts, before a version is deployed or given weight."""

import msgspec
from aiohttp import web

from skillway.contracts.contract import Contract
from skillway.contracts.errors import ContractError
from skillway.contracts.limits import CONTRACT_BYTES
from skillway.gateway.calls.call import Requester
from skillway.gateway.control.review import Comparison, Review
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.contracts import ContractJson
from skillway.gateway.fronts.http.endpoint import Endpoint, json_endpoint
from skillway.gateway.fronts.http.openapi.spec import (
    Tag,
    Version,
)
from skillway.gateway.fronts.http.reading import bad_request


class _Pair(msgspec.Struct):
    old: Version
    new: Version


class _CheckRequest(msgspec.Struct, forbid_unknown_fields=True):
    contract: ContractJson


def review_endpoints(review: Review) -> list[Endpoint]:
    example = {
        "name": "get_weather",
        "version": "3.0.0",
        "description": "Weather.",
        "input_schema": {"type": "object"},
    }

    @json_endpoint(
        "GET /v1/skills/{name}/diff", Rule.SKILL, "compareVersions", Tag.SKILLS, refusals=[409]
    )
    async def diff(request: web.Request, requester: Requester, query: _Pair) -> Comparison:
        """How two versions' contracts differ."""
        name = request.match_info["name"]
        return await review.diff(requester.identity, name, query.old, query.new)

    @json_endpoint(
        "POST /v1/skills/{name}/check",
        Rule.SKILL,
        "checkContract",
        Tag.SKILLS,
        body_limit_bytes=2 * CONTRACT_BYTES,
        example={"contract": example},
        refusals=[409],
    )
    async def check(request: web.Request, requester: Requester, body: _CheckRequest) -> Comparison:
        """Whether a contract would break live callers. Nothing is stored."""
        try:
            contract = Contract.from_dict(body.contract)
        except ContractError as error:
            raise bad_request(str(error)) from None
        if contract.name != request.match_info["name"]:
            raise bad_request(
                f"This is a contract of {contract.name}. Send it to that skill's path."
            )
        return await review.check(requester.identity, contract)

    return [diff, check]
