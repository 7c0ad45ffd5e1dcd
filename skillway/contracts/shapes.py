"""Says which schemas may apply at each position in a value, for code that walks the whole value.

Each `Shape` is cached, so all rows of a list share the same ones.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from skillway.contracts.subschemas import Schema, applying

_MOST_KNOWN = 10_000


class Shape:
    """The schemas that may apply at one position. `Shape.of` gives the shape of the root."""

    def __init__(
        self, root: Schema, known: "dict[Any, Shape]", schemas: list[Any], branches: list[Schema]
    ) -> None:
        self._root = root
        self._known = known
        # The schemas written for this position. A value must fit at least one.
        self.schemas = schemas
        # Those schemas, plus everything that they refer to and all members of their unions.
        self.branches = branches
        self.objects = [branch for branch in branches if "properties" in branch]
        self.types = {kind for branch in branches for kind in types_of(branch)}

    @classmethod
    def of(cls, root: Schema) -> "Shape":
        return cls(root, {}, [root], list(applying(root, root)))

    def narrowed(self, value: Mapping[str, Any]) -> "Shape":
        """This shape without the union members that the object's fields rule out."""
        if len(self.objects) < 2:
            return self
        return self._shape(self.schemas, [b for b in self.branches if _fits(b, value)])

    def field(self, name: str) -> "Shape":
        return self.declared.get(name) or self._other_fields

    def item(self, index: int) -> "Shape":
        return self.items[min(index, len(self.items) - 1)]

    @cached_property
    def declared(self) -> "dict[str, Shape]":
        found = defaultdict(list)
        for branch in self.objects:
            for name, schema in branch["properties"].items():
                found[name].append(schema)
        return {name: self._place(schemas) for name, schemas in found.items()}

    @cached_property
    def required(self) -> set[str]:
        return {name for branch in self.branches for name in branch.get("required", ())}

    @cached_property
    def is_choice(self) -> bool:
        """Whether a valid object or array here may still break some of the branches."""
        unions = (b.get(keyword, ()) for b in self.branches for keyword in ("anyOf", "oneOf"))
        return (
            len(self.objects) > 1
            or bool(self._conditional)
            or any(sum(map(_takes_containers, union)) > 1 for union in (self.schemas, *unions))
        )

    def surely_governs(self, name: str) -> bool:
        """False if the field's shape may come from a condition or pattern that does not apply."""
        return name in self._unconditional if name in self.declared else not self._has_patterns

    @cached_property
    def _conditional(self) -> set[int]:
        parts = [b.get(keyword) for b in self.branches for keyword in ("if", "then", "else")]
        parts += [part for b in self.branches for part in b.get("dependentSchemas", {}).values()]
        return set(map(id, list(applying({"allOf": parts}, self._root))[1:]))

    @cached_property
    def _unconditional(self) -> set[str]:
        certain = (branch for branch in self.objects if id(branch) not in self._conditional)
        return {name for branch in certain for name in branch["properties"]}

    @cached_property
    def _has_patterns(self) -> bool:
        return any("patternProperties" in branch for branch in self.branches)

    @cached_property
    def defaults(self) -> dict[str, list[Any]]:
        """By field, the default that each branch gives it."""
        given: defaultdict[str, list[Any]] = defaultdict(list)
        for branch in self.objects:
            for name, schema in branch["properties"].items():
                # A field's own default comes before that of a schema that it refers to.
                parts = applying(schema, self._root)
                given[name] += [part["default"] for part in parts if "default" in part][:1]
        return {name: found for name, found in given.items() if found}

    @cached_property
    def items(self) -> "list[Shape]":
        """The shape of each position in a tuple, followed by the shape of any further item."""
        tuples = [leading_items(branch) for branch in self.branches]
        return [
            self._place(
                leading[index] if index < len(leading) else further_items(branch)
                for branch, leading in zip(self.branches, tuples, strict=True)
            )
            for index in range(max(map(len, tuples), default=0) + 1)
        ]

    @cached_property
    def _other_fields(self) -> "Shape":
        return self._place(
            schema
            for branch in self.branches
            for schema in (
                branch.get("additionalProperties"),
                *branch.get("patternProperties", {}).values(),
            )
        )

    def _place(self, schemas: Iterable[Any]) -> "Shape":
        given = [schema for schema in schemas if schema is not None]
        return self._shape(given, list(applying({"allOf": given}, self._root))[1:])

    def _shape(self, schemas: list[Any], branches: list[Schema]) -> "Shape":
        key = frozenset(map(id, schemas)), frozenset(map(id, branches))
        if key not in self._known:
            # Bound the cache, since values can select any subset of a union's members.
            if len(self._known) >= _MOST_KNOWN:
                self._known.clear()
            self._known[key] = Shape(self._root, self._known, schemas, branches)
        return self._known[key]


def types_of(schema: Schema) -> list[str]:
    kinds = schema.get("type", [])
    return [kinds] if isinstance(kinds, str) else list(kinds)


def leading_items(schema: Schema) -> list[Any]:
    items = schema.get("items")
    return items if isinstance(items, list) else schema.get("prefixItems", [])


def further_items(schema: Schema) -> Any:
    items = schema.get("items")
    return schema.get("additionalItems") if isinstance(items, list) else items


def _takes_containers(schema: Any) -> bool:
    kinds = types_of(schema) if isinstance(schema, Mapping) else []
    return schema is not False and (not kinds or "object" in kinds or "array" in kinds)


def _fits(branch: Schema, value: Mapping[str, Any]) -> bool:
    if any(name not in value for name in branch.get("required", ())):
        return False
    return all(
        value[name] == schema.get("const", value[name])
        and value[name] in schema.get("enum", [value[name]])
        for name, schema in branch.get("properties", {}).items()
        if name in value and isinstance(schema, dict)
    )
