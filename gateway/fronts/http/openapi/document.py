"""Generates /openapi.json from the endpoints that the gateway serves."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import version
from typing import Annotated, Any

from aiohttp import web
from msgspec import Meta

from skillway.contracts import json_text
from skillway.contracts.errors import Code
from skillway.contracts.result import ResultDocument
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, raw_endpoint
from skillway.gateway.fronts.http.openapi.schemas import Schema, Schemas
from skillway.gateway.fronts.http.openapi.spec import (
    JSON,
    USER_HEADER,
    JobId,
    Reply,
    RolloutId,
    SkillName,
    Spec,
    Tag,
    Version,
)

_DESCRIPTION = (
    "Lists, calls and routes skills. A refusal has the form of a call's result. A gateway without "
    "callers needs no key, and serves loopback only."
)
_KEY = {"type": "http", "scheme": "bearer", "description": "A caller's key, or an OIDC token."}
# Any request with a key can end in these before its handler runs.
_GATE_REFUSALS = (400, 401, 403, 503)
# The type of a path parameter, by the segment before it.
_PATH_TYPES = {
    "approvals": Annotated[str, Meta(pattern="^[0-9a-f]{24}$")],
    "console": Annotated[str, Meta(examples=["main.js"])],
    "jobs": JobId,
    "rollouts": RolloutId,
    "skills": SkillName,
    "versions": Version,
}
_SKILL_PATTERN = Annotated[
    str,
    Meta(
        description="A skill's name, or a pattern in which up to three `*` stand for any text.",
        pattern="^[A-Za-z_*][A-Za-z0-9_*-]{0,79}$",
        examples=["get_weather", "hr_*"],
    ),
]


def openapi_endpoint(endpoints: Sequence[Endpoint]) -> Endpoint:
    """`endpoints` is read at the first request, so this endpoint can still be added to it."""
    encoded = cache(lambda: json_text.encode(openapi_document(endpoints)))
    replies = {200: Reply("OpenAPI 3.1.", dict[str, Any])}

    @raw_endpoint("GET /openapi.json", Rule.PUBLIC, "getOpenapi", Tag.GATEWAY, replies)
    async def serve(request: web.Request, requester: Requester) -> web.Response:
        """This document."""
        return web.Response(body=await asyncio.to_thread(encoded), content_type=JSON)

    return serve


def openapi_document(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    specs = [endpoint.spec for endpoint in endpoints]
    queries = [spec.query for spec in specs if spec.query]
    bodies = [spec.body for spec in specs if spec.body]
    parameters = [shape for each in endpoints for _, _, shape in _path_and_headers(each)]
    replies = [reply.json for spec in specs for reply in spec.replies.values() if reply.json]
    replies += [ResultDocument, *(spec.error for spec in specs if spec.error)]
    schemas = Schemas([*queries, *bodies, *parameters, *replies])
    paths: dict[str, dict[str, Any]] = {}
    for endpoint in endpoints:
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = _operation(endpoint, schemas)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "skillway gateway",
            "description": _DESCRIPTION,
            "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"},
            "version": version("skillway"),
        },
        "security": [{"key": []}],
        "tags": [{"name": tag.name.lower(), "description": tag.value} for tag in Tag],
        "paths": paths,
        "components": {
            "securitySchemes": {"key": _KEY},
            "schemas": schemas.components(bodies, replies, queries),
        },
    }


def _operation(endpoint: Endpoint, schemas: Schemas) -> dict[str, Any]:
    spec = endpoint.spec
    parameters = [
        _parameter(place, name, schemas.of(shape), required=place == "path")
        for place, name, shape in _path_and_headers(endpoint)
    ]
    if spec.query:
        query = schemas.fields_of(spec.query)
        for name, schema in query["properties"].items():
            parameters.append(_parameter("query", name, schema, required=name in query["required"]))
    responses = {status: _refusal(status, spec, schemas) for status in _refusals(endpoint)}
    responses |= {status: _response(reply, schemas) for status, reply in spec.replies.items()}
    operation = {
        "operationId": spec.operation_id,
        "tags": [spec.tag.name.lower()],
        "summary": spec.summary,
        "description": spec.description,
        "parameters": parameters,
        "requestBody": _request_body(spec, schemas) if spec.body else None,
        "responses": {str(status): responses[status] for status in sorted(responses)},
    }
    security: dict[str, Any] = {"security": []} if endpoint.rule is Rule.PUBLIC else {}
    return {name: value for name, value in operation.items() if value} | security


def _path_and_headers(endpoint: Endpoint) -> Iterator[tuple[str, str, Any]]:
    """The place, name and type of each parameter outside the query."""
    for segment, name in re.findall(r"(\w+)/\{(\w+)\}", endpoint.path):
        takes_pattern = endpoint.rule is Rule.ADMIN_OF_MATCHES
        yield "path", name, _SKILL_PATTERN if takes_pattern else _PATH_TYPES.get(segment, str)
    if endpoint.rule is not Rule.PUBLIC:
        for name, shape in {**USER_HEADER, **endpoint.spec.headers}.items():
            yield "header", name, shape


def _parameter(place: str, name: str, schema: Schema, *, required: bool) -> dict[str, Any]:
    # A parameter is left out rather than null.
    schema = {keyword: value for keyword, value in schema.items() if value is not None}
    match schema:
        case {"anyOf": [only, {"type": "null"}], **rest}:
            schema = only | rest
    described = {"description": schema.pop("description")} if "description" in schema else {}
    return {"name": name, "in": place, "required": required, **described, "schema": schema}


def _request_body(spec: Spec, schemas: Schemas) -> dict[str, Any]:
    media = {"schema": schemas.of(spec.body)} | ({"example": spec.example} if spec.example else {})
    # An empty body counts as `{}`.
    return {"required": bool(schemas.fields_of(spec.body)["required"]), "content": {JSON: media}}


def _response(reply: Reply, schemas: Schemas) -> dict[str, Any]:
    content = {JSON: {"schema": schemas.of(reply.json)}} if reply.json else {}
    response = {
        "description": reply.description,
        "content": content | {media: {} for media in reply.other_media},
        "headers": {
            name: {"description": text, "schema": {"type": "string"}}
            for name, text in reply.headers.items()
        },
    }
    return {name: value for name, value in response.items() if value}


def _refusals(endpoint: Endpoint) -> set[int]:
    return {
        # A gateway without callers refuses a foreign origin, even at a public endpoint.
        *([403] if endpoint.rule is Rule.PUBLIC else _GATE_REFUSALS),
        *([404] if "{" in endpoint.path else []),
        *([413] if endpoint.spec.body else []),
        *endpoint.spec.refusals,
    }


def _refusal(status: int, spec: Spec, schemas: Schemas) -> dict[str, Any]:
    schema = schemas.of(ResultDocument)
    if spec.error:
        description = "The operation's own error, or a result if the request was refused before it."
        schema = {"anyOf": [schemas.of(spec.error), schema]}
    else:
        codes = " or ".join(f"`{code}`" for code in Code if code.http_status == status)
        description = f"`error.code` is {codes}."
    return {"description": description, "content": {JSON: {"schema": schema}}}
