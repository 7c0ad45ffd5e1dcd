"""Puts /openapi.json together from paths.yaml, schemas.yaml and the code's own enums."""

import asyncio
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from aiohttp import web

from skillway.contracts import json_text
from skillway.contracts.contract import Effect
from skillway.contracts.errors import Code, Stage
from skillway.contracts.job import JobState
from skillway.contracts.result import Status
from skillway.contracts.rollout import RolloutState, Source
from skillway.contracts.route import Action
from skillway.gateway.calls.call import Origin, Requester
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint
from skillway.gateway.rollout.evidence import Verdict
from skillway.gateway.store.audit_rows import Kind
from skillway.gateway.store.held_call import ApprovalState
from skillway.gateway.telemetry.signals import Signal

_ENUMS = (
    Action,
    ApprovalState,
    Code,
    Effect,
    JobState,
    Kind,
    Origin,
    RolloutState,
    Signal,
    Source,
    Stage,
    Status,
    Verdict,
)
# Any request with a key can end so, before its handler runs.
_ALWAYS_POSSIBLE = (400, 401, 403, 503)


def openapi_endpoint(endpoints: list[Endpoint]) -> Endpoint:
    encoded = cache(lambda: json_text.encode(openapi_document()))

    async def serve(request: web.Request, requester: Requester) -> web.Response:
        return web.Response(body=await asyncio.to_thread(encoded), content_type="application/json")

    return Endpoint("GET", "/openapi.json", Rule.PUBLIC, serve)


def openapi_document() -> dict[str, Any]:
    document = _read("paths.yaml")
    document["info"]["version"] = version("skillway")
    enums = {enum.__name__: {"type": "string", "enum": [m.value for m in enum]} for enum in _ENUMS}
    document["components"]["schemas"] = _read("schemas.yaml") | enums
    for item in document["paths"].values():
        for operation in (item[method] for method in item if method != "parameters"):
            _expand(operation)
    return document


def _read(name: str) -> dict[str, Any]:
    return dict(yaml.safe_load(Path(__file__).with_name(name).read_bytes()))


def _expand(operation: dict[str, Any]) -> None:
    """Writes out the shorthands that paths.yaml describes."""
    responses = operation.setdefault("responses", {})
    if takes := operation.pop("takes", None):
        operation["requestBody"] = {"required": True, "content": _json(takes)}
    if may_take := operation.pop("may_take", None):
        operation["requestBody"] = {"required": False, "content": _json(may_take)}
    if gives := operation.pop("gives", None):
        responses["200"] = {"description": "Done.", "content": _json(gives)}
    common = [403] if operation.get("security") == [] else _ALWAYS_POSSIBLE
    for status in sorted({*operation.pop("refusals", ()), *common}):
        codes = " or ".join(f"`{code}`" for code in Code if code.http_status == status)
        refusal = {"description": f"`error.code` is {codes}.", "content": _json("Result")}
        responses.setdefault(str(status), refusal)


def _json(schema: str) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}
