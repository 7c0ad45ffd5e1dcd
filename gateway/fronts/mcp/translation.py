"""A contract as an MCP tool, and a result as that tool's result. No I/O."""

from collections.abc import Mapping
from typing import Any

from skillway.contracts import json_text, mcp_form
from skillway.contracts.contract import Contract, once_per_contract
from skillway.contracts.errors import Code
from skillway.contracts.result import Result
from skillway.contracts.schemas import Schema, resolve
from skillway.gateway.arguments import shown_schema

# MCP of 2025 takes only an object as structured content, so other data goes in this field.
_FIELD = "result"


def tool_of(contract: Contract) -> dict[str, Any]:
    annotations = mcp_form.annotations_of(contract)
    optional = {"title": annotations.get("title"), "outputSchema": _output_schema(contract)}
    return {
        "name": contract.name,
        "description": contract.description,
        "inputSchema": shown_schema(contract),
        "annotations": annotations,
    } | {key: value for key, value in optional.items() if value}


@once_per_contract
def encoded_tool(contract: Contract) -> json_text.Raw:
    return json_text.Raw(json_text.encode(tool_of(contract)))


def tool_result(result: Result, contract: Contract | None) -> dict[str, Any]:
    about = {"status": result.status.value, "version": result.version, "trace_id": result.trace_id}
    if error := result.error:
        about |= {"code": error.code.value, "approval_id": error.approval_id}
    own_blocks = contract is not None and mcp_form.CONTENT_TAG in contract.tags
    return {
        **(_failed(result, own_blocks) if error else _succeeded(result, contract, own_blocks)),
        "isError": error is not None,
        "_meta": {"skillway/result": {key: value for key, value in about.items() if value}},
    }


def text_content(text: str) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}]}


def _failed(result: Result, own_blocks: bool) -> dict[str, Any]:
    # No structured content: clients would check it against the tool's output schema.
    if own_blocks and (error := result.error) and error.code is Code.SKILL_ERROR:
        blocks = (error.details or {}).get("content")
        return {"content": blocks} if blocks else text_content(error.message)
    return text_content(result.to_tool_content())


def _succeeded(result: Result, contract: Contract | None, own_blocks: bool) -> dict[str, Any]:
    """The data stays JSON text where it can, since parsing a large result takes long."""
    text, declared = result.data_json.lstrip(), contract.output_schema if contract else None
    structured: Any = json_text.Raw(text)
    is_object = text.startswith("{")
    if own_blocks and is_object and "content" in (data := result.data):
        structured, declared = data.get("structuredContent"), mcp_form.structured_schema(declared)
        content, is_object = {"content": data["content"]}, isinstance(structured, dict)
    else:
        content = text_content(result.data if text.startswith('"') else result.data_json)
    if declared is not None and not _is_object(declared):
        structured, is_object = {_FIELD: structured}, True
    return content | ({"structuredContent": structured} if is_object else {})


def _output_schema(contract: Contract) -> Schema | None:
    if mcp_form.CONTENT_TAG in contract.tags:
        schema = mcp_form.structured_schema(contract.output_schema)
    else:
        schema = _without_time_formats(contract.output_schema)
    if schema is None:
        return None
    return _as_object(schema if _is_object(schema) else mcp_form.nested(schema, _FIELD))


def _is_object(schema: Schema) -> bool:
    root = resolve(schema["$ref"], schema) if "$ref" in schema else schema
    return bool(schema.get("type", root.get("type")) == "object")


def _as_object(schema: Schema) -> Schema:
    """Clients refuse the whole list over one schema with no `type`, or a field that is `true`."""
    spelled = {**schema, "type": "object"}
    if "properties" in schema:
        spelled["properties"] = {
            name: {} if field is True else {"not": {}} if field is False else field
            for name, field in schema["properties"].items()
        }
    return spelled


def _without_time_formats(node: Any) -> Any:
    """A result may hold a time without a zone, which some clients would refuse after the call."""
    if isinstance(node, list):
        return [_without_time_formats(child) for child in node]
    if not isinstance(node, Mapping):
        return node
    timed = node.get("format") in ("date-time", "time") and "type" in node
    return {k: _without_time_formats(v) for k, v in node.items() if not (timed and k == "format")}
