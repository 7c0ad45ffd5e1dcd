"""Keeps the fields that a schema marks `writeOnly` or `format: password` out of sight."""

from collections.abc import Iterator
from typing import Any

from skillway.contracts.json_text import dumps
from skillway.contracts.schemas import Schema, applying, objects_in

MASK = "***"


def has_secrets(schema: Schema) -> bool:
    return any(map(_is_secret, objects_in(schema)))


def masked(value: Any, schema: Schema) -> Any:
    """A copy of the value with its secret fields replaced."""
    return _mask(value, [schema], schema, [])


def scrubbed(text: Any, value: Any, schema: Schema) -> Any:
    """A text, or a document of texts, without the value's secrets, as they are or quoted."""
    secrets: list[Any] = []
    _mask(value, [schema], schema, secrets)
    spellings = {
        spelling
        for secret in _scalars(secrets)
        for spelling in (secret, repr(secret)[1:-1], dumps(secret)[1:-1])
        if spelling
    }
    if not spellings:
        return text
    return _replaced(text, sorted(spellings, key=len, reverse=True))


def _replaced(part: Any, spellings: list[str]) -> Any:
    if isinstance(part, dict):
        return {name: _replaced(child, spellings) for name, child in part.items()}
    if isinstance(part, list):
        return [_replaced(child, spellings) for child in part]
    if not isinstance(part, str):
        return MASK if str(part) in spellings else part
    for spelling in spellings:
        part = part.replace(spelling, MASK)
    return part


def _is_secret(schema: Schema) -> bool:
    return schema.get("writeOnly") is True or schema.get("format") == "password"


def _mask(value: Any, schemas: list[Any], root: Schema, found: list[Any]) -> Any:
    branches = [branch for schema in schemas for branch in applying(schema, root)]
    if not branches or value is None:
        return value
    if any(map(_is_secret, branches)):
        found.append(value)
        return MASK
    if isinstance(value, dict):
        return {
            name: _mask(child, _field_schemas(branches, name), root, found)
            for name, child in value.items()
        }
    if isinstance(value, list):
        return [
            _mask(child, _item_schemas(branches, index), root, found)
            for index, child in enumerate(value)
        ]
    return value


def _field_schemas(branches: list[Schema], name: str) -> list[Any]:
    schemas = []
    for branch in branches:
        if name in branch.get("properties", ()):
            schemas.append(branch["properties"][name])
        else:
            # Any pattern may apply: masking too much is the safe mistake.
            schemas.extend(branch.get("patternProperties", {}).values())
            schemas += [branch.get("additionalProperties"), branch.get("unevaluatedProperties")]
    return schemas


def _item_schemas(branches: list[Schema], index: int) -> list[Any]:
    schemas = []
    for branch in branches:
        items = branch.get("items")
        leading = items if isinstance(items, list) else branch.get("prefixItems", ())
        schemas.append(leading[index] if index < len(leading) else items)
    return schemas


def _scalars(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _scalars(child)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
