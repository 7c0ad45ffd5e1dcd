"""Finds the parts of a JSON Schema."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

Schema = Mapping[str, Any]

_BY_NAME = (
    "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions",
)  # fmt: skip
_ONE_OR_MORE = (
    "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "contains",
    "additionalItems", "unevaluatedItems", "additionalProperties", "unevaluatedProperties",
    "propertyNames",
)  # fmt: skip


def resolve(reference: str, root: Schema) -> Schema:
    """The schema that a local `$ref` points at, or an empty one."""
    address, _, fragment = reference.partition("#")
    if address:
        root = next((node for node in objects_in(root) if _is_named(node, address)), {})
    pointer = unquote(fragment)
    if pointer and not pointer.startswith("/"):
        for node in objects_in(root):
            anchors = node.get("$anchor"), node.get("$dynamicAnchor")
            if pointer in anchors or _is_named(node, f"#{pointer}"):
                return node
        return {}
    target: Any = root
    try:
        for part in pointer.split("/")[1:]:
            step = part.replace("~1", "/").replace("~0", "~")
            target = target[int(step)] if isinstance(target, list) else target[step]
    except (LookupError, TypeError, ValueError):
        return {}
    return target if isinstance(target, Mapping) else {}


def _is_named(node: Schema, name: str) -> bool:
    return any(node.get(keyword) in (name, f"{name}#") for keyword in ("$id", "id"))


def applying(schema: Any, root: Schema) -> Iterator[Schema]:
    """The schema, and each one that may apply to the same value through `$ref` or a branch."""
    seen: set[int] = set()
    waiting = [schema]
    while waiting:
        node = waiting.pop()
        if not isinstance(node, Mapping) or not node or id(node) in seen:
            continue
        seen.add(id(node))
        yield node
        if "$ref" in node:
            waiting.append(resolve(node["$ref"], root))
        for keyword in ("allOf", "anyOf", "oneOf"):
            waiting.extend(node.get(keyword, ()))
        waiting.extend(node.get(keyword) for keyword in ("if", "then", "else"))
        for keyword in ("dependentSchemas", "dependencies"):
            if isinstance(by_field := node.get(keyword), Mapping):
                waiting.extend(by_field.values())


def objects_in(document: Any) -> Iterator[Schema]:
    """Every JSON object in a document, at any depth."""
    waiting = [document]
    while waiting:
        node = waiting.pop()
        if isinstance(node, Mapping):
            yield node
            waiting.extend(node.values())
        elif isinstance(node, list):
            waiting.extend(node)


def parts_of(schema: Schema, root: Schema) -> list[Schema]:
    """The schemas directly inside this one, and the one that it refers to."""
    parts: list[Any] = []
    for keyword, held in schema.items():
        if keyword in _ONE_OR_MORE:
            parts += held if isinstance(held, list) else [held]
        elif keyword in _BY_NAME and isinstance(held, dict):
            parts += held.values()
        elif keyword == "$ref" and isinstance(held, str):
            parts.append(resolve(held, root))
    return [part for part in parts if part and isinstance(part, dict)]


def subschemas(root: Schema) -> list[Schema]:
    """Every schema in a document, once. Unlike `objects_in`, it leaves out examples and such."""
    found = {id(root): root}
    waiting = [root]
    while waiting:
        for part in parts_of(waiting.pop(), root):
            if id(part) not in found:
                found[id(part)] = part
                waiting.append(part)
    return list(found.values())
