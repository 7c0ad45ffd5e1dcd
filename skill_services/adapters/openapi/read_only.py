"""Finds the fields that only the server sets. A request need not have them, even if `required`.

One part of an `allOf` may mark a field `readOnly` while another requires it, also inside a nested
object. So a field is known by its path of names from the schema at hand.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from skillway.skill_services.adapters.openapi.document import Document, Node, Unmappable

Fields = frozenset[tuple[str, ...]]

NO_FIELDS: Fields = frozenset()
# The step from an array to its items.
ITEMS = "[]"
_DEEPEST = 3


class ReadOnly:
    """Finds the read-only fields of one document's schemas, and caches them."""

    def __init__(self, document: Document) -> None:
        self._document = document
        # Each entry keeps its schema alive, so that Python cannot reuse the `id()` in its key.
        self._known: dict[tuple[int, int], tuple[Any, Fields]] = {}

    def fields(self, schema: Any, depth: int = _DEEPEST) -> Fields:
        """The paths of the read-only fields. The empty path stands for the schema itself."""
        if not isinstance(schema, Mapping):
            return NO_FIELDS
        key = (id(schema), depth)
        if key not in self._known:
            # This placeholder ends the recursion of a schema that contains itself.
            self._known[key] = (schema, NO_FIELDS)
            self._known[key] = (schema, frozenset(self._find(schema, depth)))
        return self._known[key][1]

    def is_required(self, path: tuple[str, ...], schema: Any) -> bool:
        """Whether the schema, or any part or branch of it, requires that field."""
        seen: set[int] = set()
        waiting = [schema]
        while waiting:
            if not isinstance(node := waiting.pop(), Mapping) or id(node) in seen:
                continue
            seen.add(id(node))
            if len(path) > 1:
                if self.is_required(path[1:], self._children(node).get(path[0])):
                    return True
            elif isinstance(node.get("required"), list) and path[0] in node["required"]:
                return True
            waiting += [*self._parts(node), *node.get("oneOf", ()), *node.get("anyOf", ())]
        return False

    def _find(self, schema: Node, depth: int) -> Iterator[tuple[str, ...]]:
        if schema.get("readOnly"):
            yield ()
        for part in self._parts(schema):
            # `readOnly: false` beside a reference overrides the schema that it refers to.
            yield from self.fields(part, depth) - ({()} if "readOnly" in schema else set())
        for keyword in ("oneOf", "anyOf"):
            if branches := schema.get(keyword):
                yield from frozenset.intersection(*(self.fields(b, depth) for b in branches))
        if depth:
            for name, child in self._children(schema).items():
                yield from ((name, *path) for path in self.fields(child, depth - 1))

    def _parts(self, schema: Node) -> list[Any]:
        parts = list(schema.get("allOf", ()))
        # A broken reference below a read-only field does no harm. Any other is reported later.
        with suppress(Unmappable):
            parts += [self._document.target_of(schema["$ref"])] if "$ref" in schema else []
        return parts

    def _children(self, schema: Node) -> Node:
        return {ITEMS: schema.get("items"), **self._document.part(schema, "properties")}


def under(name: str, fields: Fields) -> Fields:
    """The same fields as seen from inside that property."""
    return frozenset(path[1:] for path in fields if len(path) > 1 and path[0] == name)
