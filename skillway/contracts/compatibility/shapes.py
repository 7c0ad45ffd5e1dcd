"""Splits what a schema allows into shapes: one kind of value each, with no alternatives left.

A constraint that a shape cannot express is dropped. The shapes then allow more than the schema
does, which can turn "compatible" into "breaking" but never the reverse.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from skillway.contracts.compatibility.budget import Budget
from skillway.contracts.compatibility.graph import Node, exactly

Nodes = tuple[Node, ...]

_ANY = object()
_KINDS = ("string", "number", "integer", "boolean", "null", "array", "object")
_KIND_OF = {str: "string", float: "number", int: "integer", bool: "boolean", type(None): "null"}


@dataclass(frozen=True, eq=False)
class Shape:
    """The values of one kind that fit all of the nodes, or a single scalar."""

    kind: str
    nodes: Nodes
    budget: Budget
    value: Any = _ANY

    @property
    def single(self) -> bool:
        return self.value is not _ANY

    def rules(self, keyword: str) -> list[Any]:
        self.budget.spend(len(self.nodes) // 8)
        return [node.rules[keyword] for node in self.nodes if keyword in node.rules]

    def parts(self, keyword: str) -> Nodes:
        return tuple(part for node in self.nodes for part in node.each(keyword))

    @cached_property
    def required(self) -> frozenset[str]:
        return frozenset(name for names in self.rules("required") for name in names)

    @cached_property
    def declared(self) -> dict[str, None]:
        """Every field that the nodes name, also in a condition, in the order written."""
        names: dict[str, None] = {}
        seen, waiting = set(self.nodes), list(self.nodes)
        for node in waiting:
            dependent = node.rules.get("dependentRequired", {})
            for found in (node.named("properties"), node.rules.get("required", ()), dependent):
                names |= dict.fromkeys(found)
            names |= dict.fromkeys(name for needed in dependent.values() for name in needed)
            names |= dict.fromkeys(node.named("dependentSchemas"))
            keywords = ["if", "then", "else", "not", "dependentSchemas", "allOf"]
            if node not in self.nodes:
                keywords += ["anyOf", "oneOf"]
            fresh = {part: None for key in keywords for part in node.each(key) if part not in seen}
            seen.update(fresh)
            waiting += fresh
            self.budget.spend(1 + len(fresh))
        return names

    @cached_property
    def open_ended(self) -> bool:
        """Whether undeclared fields are expected, as in a map or an object that declares none."""
        others = self.parts("additionalProperties") + self.parts("unevaluatedProperties")
        if self.parts("patternProperties"):
            return True
        if others:
            return not any(node.impossible for node in self.parts("additionalProperties"))
        return not any(node.named("properties") for node in self.nodes)

    def field(self, name: str) -> Nodes:
        self.budget.spend(len(self.nodes) // 4)
        return tuple(part for node in self.nodes for part in field_of(node, name))

    def may_have(self, name: str) -> bool:
        expected = name in self.declared or self.open_ended
        return expected and not any(node.impossible for node in self.field(name))

    def item(self, index: int) -> Nodes:
        return tuple(part for node in self.nodes for part in item_of(node, index))

    @cached_property
    def most_items(self) -> float:
        ends = [
            len(node.named("prefixItems"))
            for node in self.nodes
            if (rest := node.one("items")) and rest.impossible
        ]
        return min([*ends, *self.rules("maxItems")], default=float("inf"))


def field_of(node: Node, name: str) -> list[Node]:
    """The subschemas that one node applies to a field."""
    found = [node.named("properties")[name]] if name in node.named("properties") else []
    for pattern, part in node.named("patternProperties").items():
        if node.matcher(pattern).admits(name):
            found.append(part)
    return found or node.each("additionalProperties")


def item_of(node: Node, index: int) -> list[Node]:
    leading = node.named("prefixItems").get(str(index))
    return [leading] if leading else node.each("items")


def allows_kind(node: Node, kind: str) -> bool:
    types = node.rules.get("type", _KINDS)
    return kind in types or (kind == "integer" and "number" in types)


def shapes_of(nodes: Nodes, budget: Budget) -> Iterator[Shape]:
    choices: list[tuple[dict[Node, None], list[Node]]] = [({}, list(nodes))]
    while choices:
        joined, waiting = choices.pop()
        while waiting:
            budget.spend()
            node = waiting.pop()
            if node in joined:
                continue
            joined[node] = None
            waiting += node.each("allOf")
            if branches := node.each("anyOf") + node.each("oneOf"):
                budget.spend(len(branches) * (1 + (len(joined) + len(waiting)) // 8))
                choices += [(dict(joined), [*waiting, branch]) for branch in reversed(branches)]
                break
        else:
            yield from _by_kind(tuple(joined), budget)


def _by_kind(nodes: Nodes, budget: Budget) -> Iterator[Shape]:
    kinds = [kind for kind in _KINDS if all(allows_kind(node, kind) for node in nodes)]
    enums = [node.rules["enum"] for node in nodes if "enum" in node.rules]
    if enums:
        values = min(enums, key=len)
    else:
        values = [True, False, None]
        for kind in kinds:
            if kind not in ("boolean", "null") and not (kind == "integer" and "number" in kinds):
                yield Shape(kind, nodes, budget)
    for value in values:
        budget.spend(len(nodes))
        if isinstance(value, dict | list):
            kind = "object" if isinstance(value, dict) else "array"
            if kind in kinds:
                yield Shape(kind, (*nodes, exactly(value)), budget)
        elif enums:
            if all(node.admits(value) for node in nodes):
                yield Shape(_KIND_OF[type(value)], nodes, budget, value)
        elif _KIND_OF[type(value)] in kinds:
            yield Shape(_KIND_OF[type(value)], nodes, budget, value)
