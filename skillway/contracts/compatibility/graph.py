"""A schema as a graph of its constraints: one dialect, no annotations, every `$ref` an edge."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from skillway.contracts.drafts import upgrade_bounds
from skillway.contracts.json_text import canonical
from skillway.contracts.schemas import Schema, Validator, objects_in, resolve

_SCALAR_RULES = frozenset({
    "type", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum",
    "multipleOf", "minLength", "maxLength", "pattern", "format",
})  # fmt: skip
_RULES = _SCALAR_RULES | {
    "required", "dependentRequired", "minProperties", "maxProperties", "minItems", "maxItems",
    "uniqueItems", "enum", "const",
}  # fmt: skip
_PARTS = (
    "properties", "patternProperties", "additionalProperties", "propertyNames", "prefixItems",
    "items", "allOf", "unevaluatedProperties", "unevaluatedItems",
)  # fmt: skip
# Each of these groups becomes its own node, so that it can be recognised as unchanged even if the
# keywords beside it change.
_GROUPS = (
    ("anyOf",), ("oneOf",), ("not",), ("if", "then", "else"), ("dependentSchemas",),
    ("contains", "minContains", "maxContains"),
)  # fmt: skip
_NAMED = ("properties", "patternProperties", "dependentSchemas")
_SINCE = {
    6: ("const", "contains", "propertyNames"),
    7: ("if", "then", "else"),
    2019: (
        "dependentRequired", "dependentSchemas", "minContains", "maxContains",
        "unevaluatedProperties", "unevaluatedItems",
    ),
    2020: ("prefixItems",),
}  # fmt: skip
_DRAFTS = {"draft-04": 4, "draft-06": 6, "draft-07": 7, "2019-09": 2019}


class UndecidableError(Exception):
    """The comparison gives up. The message says why."""


@dataclass(eq=False)
class Node:
    """One subschema: its own constraints, and edges to the subschemas inside it."""

    rules: dict[str, Any] = field(default_factory=dict)
    # Subschemas by keyword, then by name or index; a keyword with one subschema uses "".
    parts: dict[str, dict[str, "Node"]] = field(default_factory=dict)
    _matchers: dict[str, "Node"] = field(default_factory=dict)

    def named(self, keyword: str) -> dict[str, "Node"]:
        return self.parts.get(keyword, {})

    def each(self, keyword: str) -> list["Node"]:
        return list(self.named(keyword).values())

    def one(self, keyword: str) -> "Node | None":
        return self.named(keyword).get("")

    def admits(self, scalar: Any) -> bool:
        """Whether the value passes this node's own rules, ignoring its subschemas."""
        if "enum" in self.rules and (isinstance(scalar, bool), scalar) not in self._scalars:
            return False
        return self._validator is None or self._validator.is_valid(scalar)

    def matcher(self, pattern: str) -> "Node":
        if pattern not in self._matchers:
            self._matchers[pattern] = Node({"pattern": pattern})
        return self._matchers[pattern]

    @property
    def impossible(self) -> bool:
        return self.rules.get("enum") == []

    @cached_property
    def fingerprint(self) -> bytes:
        return canonical([self.rules, {key: sorted(part) for key, part in self.parts.items()}])

    @cached_property
    def _scalars(self) -> set[tuple[bool, Any]]:
        scalars = (value for value in self.rules["enum"] if not isinstance(value, dict | list))
        return {(isinstance(value, bool), value) for value in scalars}

    @cached_property
    def _validator(self) -> Validator | None:
        rules = {name: rule for name, rule in self.rules.items() if name in _SCALAR_RULES}
        return Validator(rules, check_formats=True) if rules else None


def exactly(value: Any) -> Node:
    """The node that only this value fits, with arrays and objects spelled out as structure."""
    if isinstance(value, dict):
        fields = {name: Node({"enum": [child]}) for name, child in value.items()}
        closed = {"": Node({"enum": []})}
        rules = {"type": ["object"], "required": sorted(value)}
        return Node(rules, {"properties": fields, "additionalProperties": closed})
    items = {str(index): Node({"enum": [child]}) for index, child in enumerate(value)}
    length = {"minItems": len(value), "maxItems": len(value)}
    return Node({"type": ["array"], **length}, {"prefixItems": items})


def graph_of(schema: Schema) -> Node:
    return _Reader(schema).read()


class _Reader:
    def __init__(self, root: Schema) -> None:
        self._root = root
        dialect = str(root.get("$schema", ""))
        self._draft = next((year for mark, year in _DRAFTS.items() if mark in dialect), 2020)
        self._objects = {id(found): found for found in objects_in(root)}
        self._anchors = {
            f"#{found['$anchor']}": found for found in self._objects.values() if "$anchor" in found
        }
        self._nodes: dict[int, Node] = {}
        self._unread: list[tuple[Any, Node]] = []

    def read(self) -> Node:
        root = self._node(self._root)
        while self._unread:
            self._fill(*self._unread.pop())
        return root

    def _node(self, schema: Any) -> Node:
        if id(schema) not in self._nodes:
            self._nodes[id(schema)] = node = Node({"enum": []} if schema is False else {})
            if isinstance(schema, Mapping):
                self._unread.append((schema, node))
        return self._nodes[id(schema)]

    def _fill(self, written: Schema, node: Node) -> None:
        rebased = written is not self._root and isinstance(written.get("$id"), str)
        if rebased or "$dynamicRef" in written or "$recursiveRef" in written:
            raise UndecidableError("it uses a nested $id or a dynamic reference")
        schema = _modern(written, self._draft)
        node.rules = _rules(schema)
        node.parts = {key: self._part(key, schema[key]) for key in _PARTS if key in schema}
        joined = node.each("allOf")
        if "$ref" in schema:
            joined.append(self._node(self._target(schema["$ref"])))
        for group in _GROUPS:
            if group[0] in schema:
                present = [key for key in group if key in schema]
                counts = {key: schema[key] for key in present if key.endswith("Contains")}
                parts = {key: self._part(key, schema[key]) for key in present if key not in counts}
                joined.append(Node(counts, parts))
        if joined:
            node.parts["allOf"] = {str(index): part for index, part in enumerate(joined)}
        elif "additionalProperties" not in schema and "unevaluatedProperties" in schema:
            node.parts["additionalProperties"] = node.parts.pop("unevaluatedProperties")

    def _part(self, keyword: str, value: Any) -> dict[str, Node]:
        if keyword in _NAMED:
            return {name: self._node(schema) for name, schema in value.items()}
        if isinstance(value, list):
            return {str(index): self._node(schema) for index, schema in enumerate(value)}
        return {"": self._node(value)}

    def _target(self, reference: str) -> Schema:
        target = self._anchors.get(reference) or resolve(reference, self._root)
        if self._objects.get(id(target)) is not target:
            raise UndecidableError(f"it cannot follow the reference {reference[:100]}")
        return target


def _rules(schema: Schema) -> dict[str, Any]:
    rules = {name: rule for name, rule in schema.items() if name in _RULES}
    if "type" in rules:
        rules["type"] = [rules["type"]] if isinstance(rules["type"], str) else sorted(rules["type"])
    if "const" in rules:
        only = rules.pop("const")
        listed = Validator({"enum": rules.get("enum", [only])}, check_formats=False)
        rules["enum"] = [only] if listed.is_valid(only) else []
    if rules.get("format") == "password":
        del rules["format"]
    required = set(rules.pop("required", ()))
    # OpenAPI and pydantic both require a union's tag, even if a default keeps it out of `required`.
    tag = schema.get("discriminator")
    if "oneOf" in schema and isinstance(tag, Mapping) and isinstance(tag.get("propertyName"), str):
        required.add(tag["propertyName"])
    return rules | ({"required": sorted(required)} if required else {})


def _modern(written: Schema, draft: int) -> Schema:
    """The same constraints in the keywords of draft 2020-12."""
    if draft <= 7 and "$ref" in written:
        return {"$ref": written["$ref"]}
    unknown = {key for since, keywords in _SINCE.items() if draft < since for key in keywords}
    schema = {key: value for key, value in written.items() if key not in unknown}
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        if "additionalItems" in schema:
            schema["items"] = schema["additionalItems"]
    upgrade_bounds(schema)
    for kind, keyword in ((list, "dependentRequired"), (dict | bool, "dependentSchemas")):
        found = {k: v for k, v in schema.get("dependencies", {}).items() if isinstance(v, kind)}
        if found:
            schema[keyword] = found | schema.get(keyword, {})
    return schema
