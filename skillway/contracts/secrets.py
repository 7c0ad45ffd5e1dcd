"""Keeps the fields that a schema marks `writeOnly` or `format: password` out of sight."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from skillway.contracts.scrubbing import MASK, Scrubber
from skillway.contracts.shapes import leading_items
from skillway.contracts.subschemas import (
    Schema,
    applying,
    objects_in,
    parts_of,
    resolve,
    subschemas,
)

__all__ = ["MASK", "Secrets", "has_secrets", "masked", "scrubbed"]


class Secrets:
    """Masks the secret fields of one schema. Parts of a value that cannot hold any are skipped."""

    def __init__(self, schema: Schema) -> None:
        self._root = schema
        self._leading = _leading_to_secrets(schema)

    def masked(self, value: Any) -> Any:
        """The value with its secret fields replaced. It shares its other parts with `value`."""
        return self._mask(value, [])

    def scrubbed(self, text: Any, value: Any) -> Any:
        """Masks the value's secrets, plain or escaped, in a text or a document of texts."""
        found: list[Any] = []
        self._mask(value, found)
        return Scrubber(found).scrubbed(text) if found else text

    def _mask(self, value: Any, found: list[Any]) -> Any:
        place = _Places(self._root, self._leading).of([self._root])
        return place.mask(value, found) if place else value


def has_secrets(schema: Schema) -> bool:
    return any(map(_is_secret, objects_in(schema)))


def masked(value: Any, schema: Schema) -> Any:
    return Secrets(schema).masked(value)


def scrubbed(text: Any, value: Any, schema: Schema) -> Any:
    return Secrets(schema).scrubbed(text, value)


class _Places:
    """Caches each `_Place` during one walk, so that all rows of a list share the same ones."""

    def __init__(self, root: Schema, leading: set[int]) -> None:
        self.root = root
        self._leading = leading
        self._known: dict[frozenset[int], _Place] = {}

    def of(self, schemas: Iterable[Any]) -> "_Place | None":
        """None if no secret can lie at or below a value with these schemas."""
        leading = {id(schema): schema for schema in schemas if id(schema) in self._leading}
        if not leading:
            return None
        key = frozenset(leading)
        if key not in self._known:
            branches = applying({"allOf": list(leading.values())}, self.root)
            self._known[key] = _Place([b for b in branches if id(b) in self._leading], self)
        return self._known[key]


class _Place:
    """The schemas that may apply to one value. Masking too much is the safe mistake."""

    def __init__(self, branches: list[Schema], places: _Places) -> None:
        self._branches = branches
        self._places = places
        self._secret = any(_may_be_secret(branch, places.root) for branch in branches)

    def mask(self, value: Any, found: list[Any]) -> Any:
        if self._secret and value is not None:
            found.append(value)
            return MASK
        if isinstance(value, dict):
            named, other = self._fields
            copy = value.copy()
            for name in value if other or len(value) < len(named) else named:
                if name in value and (place := named.get(name, other)):
                    copy[name] = place.mask(value[name], found)
            return copy
        if isinstance(value, list):
            leading, rest = self._items
            head = [
                place.mask(item, found) if place else item
                for place, item in zip(leading, value, strict=False)
            ]
            tail = value[len(head) :]
            return head + ([rest.mask(item, found) for item in tail] if rest else tail)
        return value

    @cached_property
    def _fields(self) -> "tuple[dict[str, _Place | None], _Place | None]":
        declared: defaultdict[str, list[Any]] = defaultdict(list)
        for branch in self._branches:
            for name, schema in branch.get("properties", {}).items():
                declared[name].append(schema)
        open_ones = [b for b in self._branches if self._places.of(_other_fields(b))]
        for branch in open_ones:
            for name in declared.keys() - branch.get("properties", {}).keys():
                declared[name] += _other_fields(branch)
        named = {name: self._places.of(schemas) for name, schemas in declared.items()}
        other = self._places.of(schema for branch in open_ones for schema in _other_fields(branch))
        return {name: place for name, place in named.items() if place or other}, other

    @cached_property
    def _items(self) -> "tuple[list[_Place | None], _Place | None]":
        longest = max(len(leading_items(branch)) for branch in self._branches)
        *leading, rest = (
            self._places.of(schema for b in self._branches for schema in _item_schemas(b, index))
            for index in range(longest + 1)
        )
        return leading, rest


def _is_secret(schema: Schema) -> bool:
    return schema.get("writeOnly") is True or schema.get("format") == "password"


def _may_be_secret(schema: Schema, root: Schema) -> bool:
    """Whether the schema is a secret, or has an unresolvable reference that may lead to one."""
    address = str(schema.get("$ref", "#"))
    return _is_secret(schema) or not (address.startswith("#") or resolve(address, root))


def _leading_to_secrets(root: Schema) -> set[int]:
    """The `id()` of each subschema that is a secret, or contains or refers to one."""
    parts = subschemas(root)
    holders = defaultdict(list)
    for part in parts:
        for inner in parts_of(part, root):
            holders[id(inner)].append(id(part))
    leading: set[int] = set()
    waiting = (
        [id(part) for part in parts if _may_be_secret(part, root)] if has_secrets(root) else []
    )
    while waiting:
        if (found := waiting.pop()) not in leading:
            leading.add(found)
            waiting += holders[found]
    return leading


def _other_fields(branch: Schema) -> list[Any]:
    patterned = branch.get("patternProperties", {}).values()
    return [*patterned, branch.get("additionalProperties"), branch.get("unevaluatedProperties")]


def _item_schemas(branch: Schema, index: int) -> list[Any]:
    leading = leading_items(branch)
    if index < len(leading):
        return [leading[index], branch.get("contains")]
    return [branch.get(k) for k in ("items", "additionalItems", "unevaluatedItems", "contains")]
