"""Turns a `oneOf` whose branches overlap into an `anyOf`.

`oneOf` refuses a value that fits two branches. Documents often use it for branches that cannot be
told apart, such as two objects whose fields are all optional, and then no call could go through.
Two branches count as overlapping if a value with only one branch's fields may also fit the other.
So `oneOf: [{required: [a]}, {required: [b]}]` stays, and still refuses a value with both fields.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations, product
from math import inf
from typing import Any

from skillway.contracts.subschemas import Schema, resolve, subschemas

_TYPES = frozenset({"null", "boolean", "integer", "fraction", "string", "array", "object"})
_TYPE_OF = {type(None): "null", bool: "boolean", int: "integer", float: "fraction", str: "string"}
_DISTINCT_FORMATS = {"date", "date-time", "time", "duration", "uuid", "email", "ipv4", "ipv6"}
_LIMITS = {"number": ("minimum", "maximum"), "string": ("minLength", "maxLength")}
_LIMITS |= {"array": ("minItems", "maxItems")}
# Past these limits, branches count as overlapping, which at worst leaves a check to the API.
_DEEPEST = 4
_MOST_SHAPES = 256


@dataclass
class _Shape:
    """One way to satisfy a schema: the parts that a value must then fit, all at once."""

    parts: list[Schema] = field(default_factory=list)

    def values_of(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self.parts if keyword in part]

    def types(self) -> frozenset[str]:
        types = _TYPES
        for stated in self.values_of("type"):
            names = {stated} if isinstance(stated, str) else set(stated)
            types &= names | ({"integer", "fraction"} if "number" in names else set())
        if types == _TYPES and (self.values_of("properties") or self.values_of("required")):
            return frozenset({"object"})
        return types

    def required(self) -> set[str]:
        return {name for names in self.values_of("required") for name in names}

    def declared(self) -> set[str]:
        return self.required() | {name for names in self.values_of("properties") for name in names}

    def of_field(self, name: str) -> list[Any]:
        return [
            part.get("properties", {}).get(
                name, "patternProperties" in part or part.get("additionalProperties", True)
            )
            for part in self.parts
        ]


def loosen_overlaps(root: dict[str, Any]) -> None:
    unions: list[Any] = [schema for schema in subschemas(root) if "oneOf" in schema]
    for schema in [each for each in unions if _has_overlap(each, root)]:
        branches = schema.pop("oneOf")
        if "anyOf" in schema:
            schema.setdefault("allOf", []).append({"anyOf": branches})
        else:
            schema["anyOf"] = branches


def _has_overlap(union: Schema, root: Schema) -> bool:
    # Keywords beside the union apply to each of its branches.
    beside = {key: union[key] for key in ("type", "required") if key in union}
    branches = [_shapes([beside, branch], root) for branch in union["oneOf"]]
    return any(
        _overlap(one, other, root, 0)
        for first, second in combinations(branches, 2)
        for one, other in product(first, second)
    )


def _shapes(schemas: list[Any], root: Schema, depth: int = 0) -> list[_Shape]:
    shapes = [_Shape()]
    for schema in schemas:
        if schema is False:
            return []
        if not isinstance(schema, dict) or depth > 2 * _DEEPEST:
            continue
        for options in ([_Shape([schema])], *_choices(schema, root, depth + 1)):
            if len(shapes) * len(options) <= _MOST_SHAPES:
                shapes = [
                    _Shape(one.parts + other.parts) for one, other in product(shapes, options)
                ]
    return shapes


def _choices(schema: Schema, root: Schema, depth: int) -> Iterator[list[_Shape]]:
    if "$ref" in schema:
        yield _shapes([resolve(schema["$ref"], root)], root, depth)
    if "allOf" in schema:
        yield _shapes(schema["allOf"], root, depth)
    for keyword in ("anyOf", "oneOf"):
        if keyword in schema:
            yield [shape for branch in schema[keyword] for shape in _shapes([branch], root, depth)]


def _overlap(one: _Shape, other: _Shape, root: Schema, depth: int) -> bool:
    both = _Shape(one.parts + other.parts)
    types = one.types() & other.types()
    if lists := [*both.values_of("enum"), *([value] for value in both.values_of("const"))]:
        common = [value for value in lists[0] if all(value in each for each in lists)]
        return any(_TYPE_OF.get(type(value), "") in {*types, ""} for value in common)
    if depth > _DEEPEST:
        return bool(types)
    return any(_overlap_as(kind, one, other, root, depth) for kind in types)


def _overlap_as(kind: str, one: _Shape, other: _Shape, root: Schema, depth: int) -> bool:
    both = _Shape(one.parts + other.parts)

    def meet(first: list[Any], second: list[Any]) -> bool:
        pairs = product(_shapes(first, root), _shapes(second, root))
        return any(_overlap(a, b, root, depth + 1) for a, b in pairs)

    if limits := _LIMITS.get("number" if kind in ("integer", "fraction") else kind):
        least = max(both.values_of(limits[0]), default=-inf)
        if least > min(both.values_of(limits[1]), default=inf):
            return False
        if kind == "array" and least > 0:
            return meet(one.values_of("items"), other.values_of("items"))
    if kind == "string":
        return len(_DISTINCT_FORMATS.intersection(both.values_of("format"))) < 2
    if kind == "object":
        needed = both.required()
        written_for_one = any(not s.declared() or needed <= s.declared() for s in (one, other))
        return written_for_one and all(meet(one.of_field(n), other.of_field(n)) for n in needed)
    return True
