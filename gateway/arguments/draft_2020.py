"""Translates a schema of any draft to draft 2020-12, which model providers check against.

Every reference in the result leads to the root or to one of its definitions. So any other part can
be renamed or moved without breaking a reference.
"""

import hashlib
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urldefrag, urljoin

import jsonschema_rs

from skillway.contracts import json_text
from skillway.contracts.drafts import upgrade_keywords
from skillway.contracts.subschemas import Schema, parts_of, resolve

Node = dict[str, Any]

_KEPT_REFERENCE = re.compile(r"#(/(\$defs|definitions)/[^/]+)?")
_DYNAMIC_REFERENCES = ("$dynamicRef", "$recursiveRef")
_REFERENCES = ("$ref", *_DYNAMIC_REFERENCES)
_ANCHORS = ("$anchor", "$dynamicAnchor")
# The base URI of a schema without an `$id`, against which relative references are resolved.
_DEFAULT_BASE_URI = "https://schema.invalid/"


def to_draft_2020(real: Schema) -> Node:
    root: Node = json_text.loads(json_text.dumps(real))
    dialect = str(root.get("$schema", ""))
    index = _Index(root, "id" if "draft-04" in dialect else "$id")
    # Anchors are kept only in a plain schema. Otherwise moving parts or dropping a nested `$id`
    # could make two anchors collide.
    is_plain = all(node is root or "$id" not in node for node in index.nodes) and all(
        _KEPT_REFERENCE.fullmatch(address.removeprefix(index.home)) for _, address, _ in index.links
    )
    named = {id(node) for node in parts_of({"$defs": root.get("$defs")}, {})} if is_plain else ()
    for node in index.nodes:
        for keyword in (
            "$dynamicAnchor",
            "$recursiveAnchor",
            *(() if id(node) in named else _ANCHORS),
        ):
            node.pop(keyword, None)
        if node is not root or "#" in str(root.get("$id")).rstrip("#"):
            node.pop("$id", None)
        upgrade_keywords(node)
    moved: Node = {}
    for node, address, target in index.links:
        for keyword in _DYNAMIC_REFERENCES:
            node.pop(keyword, None)
        node["$ref"] = "#" if target is root else address.removeprefix(index.home)
        if not _KEPT_REFERENCE.fullmatch(node["$ref"]):
            name = f"part_{hashlib.sha256(node['$ref'].encode()).hexdigest()[:8]}"
            moved[name], node["$ref"] = target, f"#/$defs/{name}"
    if moved and isinstance(definitions := root.get("$defs", {}), dict):
        root["$defs"] = definitions | moved
    # An old draft does not check later keywords, so the schema may be invalid in draft 2020-12.
    today = {keyword: held for keyword, held in root.items() if keyword != "$schema"}
    return root if not dialect or jsonschema_rs.meta.is_valid(today) else _fallback_schema(root)


class _Index:
    """Each part of a schema, and where each of its references leads."""

    def __init__(self, root: Node, id_keyword: str) -> None:
        self._id_keyword = id_keyword
        self._named: dict[str, Node] = {}
        self._bases: dict[int, str] = {}
        self._references: list[tuple[Node, str]] = []
        self.nodes: list[Node] = []
        self._add(root, _DEFAULT_BASE_URI)
        self.home = self._bases[id(root)]
        self._named[self.home] = root
        self.links = list(self._links())

    def _add(self, top: Node, outer_base: str) -> None:
        waiting: list[tuple[Any, str]] = [(top, outer_base)]
        while waiting:
            node, base = waiting.pop()
            if id(node) in self._bases:
                continue
            if isinstance(name := node.get(self._id_keyword), str):
                base, anchor = urldefrag(_joined(base, name))
                self._named.setdefault(f"{base}#{anchor}" if anchor else base, node)
            for keyword in node.keys() & _ANCHORS:
                self._named.setdefault(f"{base}#{node[keyword]}", node)
            self._bases[id(node)] = base
            self.nodes.append(node)
            written = [node[keyword] for keyword in _REFERENCES if keyword in node]
            self._references += [(node, _joined(base, str(each))) for each in written[:1]]
            # The empty root keeps `parts_of` from following references.
            waiting += ((part, base) for part in parts_of(node, {}))

    def _links(self) -> Iterator[tuple[Node, str, Node]]:
        # The list grows during this loop if a reference leads to a part under a custom keyword.
        for node, address in self._references:
            base, fragment = urldefrag(address)
            target: Any
            if fragment.startswith("/") or not fragment:
                target = resolve(f"#{fragment}", self._named.get(base, {}))
            else:
                target = self._named.get(address, {})
            self._add(target, base)
            yield node, f"{base}#{fragment}", target


def _joined(base: str, reference: str) -> str:
    # `urljoin` would drop a base such as a URN.
    if reference.startswith("#"):
        return base + reference
    try:
        return urljoin(base, reference)
    except ValueError:
        return reference


def _fallback_schema(root: Node) -> Node:
    """A fallback schema with only the fields' names, types and descriptions."""
    fields = {
        name: {k: v for k, v in field.items() if k in ("type", "description")}
        for name, field in root.get("properties", {}).items()
        if isinstance(field, dict)
    }
    return {"properties": fields} | ({"required": root["required"]} if "required" in root else {})
