"""A call's arguments as its skill will understand them, which is how rules must see them.

A field that is left out has its default. Where a field takes a number or a text, as a `Decimal`
does, a text that spells a number is that number. A number has its field's type however it is
written, so that dividing 599 does not differ from dividing 599.5.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import cached_property
from typing import Any

from skillway.contracts.subschemas import Schema, applying

# CEL cannot convert this, so a rule that reads it fails, and denies.
_UNKNOWN_DEFAULT = object()
_NUMBERS = frozenset({"number", "integer"})


class ArgumentReader:
    """Reads arguments that one input schema has accepted."""

    def __init__(self, schema: Schema) -> None:
        self._shapes = _Shapes(schema)
        self._top = self._shapes.of([schema])

    def readings(
        self, arguments: Mapping[str, Any], fields: frozenset[str] | None
    ) -> list[dict[str, Any]]:
        """Those fields, or all. If an id became an integer, a second reading keeps it as text."""
        converted: list[str] = []
        found = [self._top.read_object(arguments, converted, (), fields)]
        if converted:
            found.append(self._top.read_object(arguments, None, (), fields))
        return found


class _Shapes:
    def __init__(self, root: Schema) -> None:
        self.root = root
        self._known: dict[frozenset[int], _Shape] = {}

    def of(self, schemas: Iterable[Any]) -> "_Shape":
        return self.exactly(list(applying({"allOf": list(schemas)}, self.root))[1:])

    def exactly(self, branches: list[Schema]) -> "_Shape":
        key = frozenset(map(id, branches))
        if key not in self._known:
            self._known[key] = _Shape(branches, self)
        return self._known[key]


class _Shape:
    """The schemas that may apply to one value."""

    def __init__(self, branches: list[Schema], shapes: _Shapes) -> None:
        self._branches = branches
        self._shapes = shapes
        self._objects = [branch for branch in branches if "properties" in branch]
        kinds = (branch.get("type", ()) for branch in branches)
        self._types = {
            each for kind in kinds for each in ([kind] if isinstance(kind, str) else kind)
        }
        self._as_they_are: set[type] = {bool, type(None)}
        if not branches:
            self._as_they_are |= {dict, list}
        if not self._types & _NUMBERS:
            self._as_they_are |= {str, int, float}
        else:
            self._as_they_are.add(float if "number" in self._types else int)

    def read(self, value: Any, converted: list[str] | None, filling: tuple["_Shape", ...]) -> Any:
        """`filling` holds the shapes whose defaults this value is part of."""
        if type(value) in self._as_they_are:
            return value
        if isinstance(value, dict):
            return self.read_object(value, converted, filling, None)
        if isinstance(value, list):
            *leading, rest = self._items
            return [
                (leading[index] if index < len(leading) else rest).read(item, converted, filling)
                for index, item in enumerate(value)
            ]
        return self._number(value, converted) if isinstance(value, str | int | float) else value

    def _number(self, value: str | float, converted: list[str] | None) -> str | float:
        with contextlib.suppress(ArithmeticError):
            if not (number := Decimal(value)).is_finite():
                return value
            if "number" in self._types:
                return float(number)
            if isinstance(value, str):
                if converted is None:
                    return value
                converted.append(value)
            whole = number.copy_abs() < 2**63 and number == number.to_integral_value()
            return int(number) if whole else float(number)
        return value

    def read_object(
        self,
        value: Mapping[str, Any],
        converted: list[str] | None,
        filling: tuple["_Shape", ...],
        fields: frozenset[str] | None,
    ) -> dict[str, Any]:
        shape = self._narrowed(value) if len(self._objects) > 1 else self
        named, other = shape._fields
        read = {}
        for name in (
            [*value, *(shape._defaults.keys() - value.keys())] if fields is None else fields
        ):
            field = named.get(name, other)
            if name in value:
                read[name] = field.read(value[name], converted, filling)
            elif name in shape._defaults and field not in filling:
                read[name] = field.read(shape._defaults[name], converted, (*filling, field))
        return read

    def _narrowed(self, value: Mapping[str, Any]) -> "_Shape":
        """Without the members of a union that this value cannot be."""
        return self._shapes.exactly([branch for branch in self._branches if _fits(branch, value)])

    @cached_property
    def _fields(self) -> "tuple[dict[str, _Shape], _Shape]":
        declared = defaultdict(list)
        for branch in self._objects:
            for name, schema in branch["properties"].items():
                declared[name].append(schema)
        others = [
            schema
            for branch in self._branches
            for schema in (
                branch.get("additionalProperties"),
                *branch.get("patternProperties", {}).values(),
            )
        ]
        named = {name: self._shapes.of(schemas) for name, schemas in declared.items()}
        return named, self._shapes.of(others)

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        given: defaultdict[str, list[Any]] = defaultdict(list)
        for branch in self._objects:
            for name, schema in branch["properties"].items():
                # A field's own default comes before that of a schema that it refers to.
                parts = applying(schema, self._shapes.root)
                given[name] += [part["default"] for part in parts if "default" in part][:1]
        return {
            name: found[0] if all(each == found[0] for each in found) else _UNKNOWN_DEFAULT
            for name, found in given.items()
            if found
        }

    @cached_property
    def _items(self) -> "list[_Shape]":
        """Those of a tuple's places, and last that of any further item."""
        tuples = [_leading_items(branch) for branch in self._branches]
        return [
            self._shapes.of(
                leading[index] if index < len(leading) else branch.get("items")
                for branch, leading in zip(self._branches, tuples, strict=True)
            )
            for index in range(max(map(len, tuples)) + 1)
        ]


def _leading_items(branch: Schema) -> list[Any]:
    items = branch.get("items")
    return items if isinstance(items, list) else branch.get("prefixItems", [])


def _fits(branch: Schema, value: Mapping[str, Any]) -> bool:
    if any(name not in value for name in branch.get("required", ())):
        return False
    return all(
        value[name] == schema.get("const", value[name])
        and value[name] in schema.get("enum", [value[name]])
        for name, schema in branch.get("properties", {}).items()
        if name in value and isinstance(schema, dict)
    )
