"""Rewrites a schema that uses older drafts of JSON Schema in the keywords of 2020-12.

A tool's schema that is valid as it stands is left alone, since its digest must not change.
"""

import copy
import re
from typing import Any

from jsonschema_rs import validator_for

from skillway.contracts.drafts import upgrade_keywords
from skillway.contracts.subschemas import parts_of

Node = dict[str, Any]

_MAPPINGS = ("properties", "patternProperties", "definitions", "$defs", "dependencies")
_TAKES_NULL = ("const", "default")
_INTO_TUPLE = re.compile(r"(?<!/properties)/items/(\d+)(?=/|$)")


def readable(schema: Node) -> Node:
    try:
        validator_for(schema, offline=True, validate_formats=False)
    except ValueError:
        return _upgraded(schema)
    return schema


def _upgraded(schema: Node) -> Node:
    root = copy.deepcopy(schema)
    waiting: list[Any] = [root]
    while waiting:
        node = waiting.pop()
        for upgrade in (_empty_values, _identifiers, _draft_3, upgrade_keywords):
            upgrade(node)
        # The empty root keeps `parts_of` from following references, so each part is visited once.
        waiting += parts_of(node, {})
    return root


def _empty_values(node: Node) -> None:
    """Go writes null for what is unset, and PHP writes [] for an empty object."""
    for key, value in list(node.items()):
        if value is None and key not in _TAKES_NULL:
            del node[key]
        elif value == [] and key in (*_MAPPINGS, "items", "additionalProperties"):
            node[key] = {}
    for name, part in _properties(node).items():
        if part == []:
            node["properties"][name] = {}


def _identifiers(node: Node) -> None:
    node.pop("$schema", None)
    for key in ("id", "$id"):
        if isinstance(name := node.get(key), str) and name.startswith("#"):
            del node[key]
            if re.fullmatch(r"#[A-Za-z_][-\w.]*", name):
                node["$anchor"] = name[1:]
    if node.pop("$recursiveRef", None) == "#":
        node["$ref"] = "#"
    node.pop("$recursiveAnchor", None)
    if isinstance(node.get("$ref"), str):
        node["$ref"] = _INTO_TUPLE.sub(r"/prefixItems/\1", node["$ref"])


def _draft_3(node: Node) -> None:
    if isinstance(node.get("required"), bool):
        del node["required"]
    marked = [
        name
        for name, part in _properties(node).items()
        if isinstance(part, dict) and part.get("required") is True
    ]
    if marked and isinstance(listed := node.get("required", []), list):
        node["required"] = listed + [name for name in marked if name not in listed]
    if node.get("type") == "any":
        del node["type"]
    if "divisibleBy" in node:
        node.setdefault("multipleOf", node.pop("divisibleBy"))
    if "extends" in node and "allOf" not in node:
        bases = node.pop("extends")
        node["allOf"] = bases if isinstance(bases, list) else [bases]


def _properties(node: Node) -> Node:
    properties = node.get("properties")
    return properties if isinstance(properties, dict) else {}
