"""Carries MCP-only features in a contract, from the MCP adapter to the /mcp front.

A skill with the tag `mcp:content` returns an MCP result as its data:
`{"content": [blocks], "structuredContent": ...}`. Its hints and title are tags too.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from skillway.contracts.contract import Contract, Effect
from skillway.contracts.schemas import Schema

CONTENT_TAG = "mcp:content"
TITLE_TAG = "mcp:title="

_HINTS = ("destructiveHint", "openWorldHint")
_STRUCTURED = "#/properties/structuredContent"


def effect_of(annotations: Mapping[str, Any]) -> Effect:
    if annotations.get("readOnlyHint"):
        # If the hints contradict each other, assume the most harmful effect.
        return Effect.WRITE if annotations.get("destructiveHint") else Effect.READ
    return Effect.IDEMPOTENT if annotations.get("idempotentHint") else Effect.WRITE


def tags_of(annotations: Mapping[str, Any]) -> Iterator[str]:
    yield CONTENT_TAG
    if annotations.get("title"):
        yield TITLE_TAG + annotations["title"]
    yield from (_hint_tag(hint, annotations[hint]) for hint in _HINTS if hint in annotations)


def annotations_of(contract: Contract) -> dict[str, Any]:
    annotations: dict[str, Any] = {
        "readOnlyHint": contract.effect == Effect.READ,
        "idempotentHint": contract.effect != Effect.WRITE,
    }
    for tag in contract.tags:
        if tag.startswith(TITLE_TAG):
            annotations["title"] = tag.removeprefix(TITLE_TAG)
    hints = ((hint, on) for hint in _HINTS for on in (False, True))
    annotations |= {hint: on for hint, on in hints if _hint_tag(hint, on) in contract.tags}
    if contract.effect == Effect.READ and annotations.get("destructiveHint"):
        # The operator has declared the tool a read, so drop the hint that contradicts this.
        del annotations["destructiveHint"]
    return annotations


def result_schema(structured: Schema | None) -> dict[str, Any]:
    """The schema of a whole MCP result, given that of its structured content."""
    content = {"type": "array", "items": {"type": "object", "required": ["type"]}}
    if structured is None:
        return {"type": "object", "properties": {"content": content}, "required": ["content"]}
    schema = nested(structured, "structuredContent")
    schema["properties"]["content"] = content
    schema["required"].append("content")
    return schema


def structured_schema(result: Schema | None) -> dict[str, Any] | None:
    """The reverse of `result_schema`."""
    if result is None or "structuredContent" not in result.get("required", ()):
        return None
    inner = result.get("properties", {}).get("structuredContent")
    if not isinstance(inner, Mapping):
        return None
    # A result's schema that was written by hand, or by pydantic, has its definitions at the top.
    shared = {key: result[key] for key in ("$schema", "$defs") if key in result}
    return {**shared, **_repointed(inner, _STRUCTURED, "#")}


def nested(schema: Schema, field: str) -> dict[str, Any]:
    """The schema of an object whose one field has this schema."""
    inner = {key: value for key, value in schema.items() if key != "$schema"}
    if "$id" not in inner:
        inner = _repointed(inner, "#", f"#/properties/{field}")
    dialect = {"$schema": schema["$schema"]} if "$schema" in schema else {}
    return {**dialect, "type": "object", "properties": {field: inner}, "required": [field]}


def _hint_tag(hint: str, on: bool) -> str:
    return f"mcp:{hint}={str(on).lower()}"


def _repointed(node: Any, old: str, new: str) -> Any:
    if isinstance(node, list):
        return [_repointed(child, old, new) for child in node]
    if not isinstance(node, Mapping):
        return node
    moved = {key: _repointed(child, old, new) for key, child in node.items()}
    target = node.get("$ref")
    if isinstance(target, str) and f"{target}/".startswith(f"{old}/"):
        moved["$ref"] = new + target.removeprefix(old)
    return moved
