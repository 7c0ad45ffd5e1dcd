"""Makes pydantic accept the JSON that a parameter's published schema asks for.

For example, pydantic publishes `Literal[Color.RED]` as the member's value, but accepts only the
member itself. A required type that has no JSON form is refused here, since every call would fail.
"""

from collections.abc import Callable, Mapping
from enum import Enum
from functools import partial
from typing import Any

from pydantic_core import core_schema, to_json, to_jsonable_python

from skillway.authoring.core_schemas import Core, rewritten

_SCALARS = (str, int, float, type(None))
_NEVER_KEYS = {"tuple", "frozenset", "call", "named-tuple"}
_CHILD_KEYS = ("schema", "fields", "items_schema", "values_schema")


class NoJsonFormError(Exception):
    """A type has no JSON form. The message says which type to use instead."""


def reading_json(schema: Any) -> Any:
    """The core schema, or a copy that reads the JSON forms of its enums and literals."""
    definitions = {part["ref"]: part for part in schema.get("definitions", ())}
    _refuse_unreadable(schema, {}, dict(definitions))
    return rewritten(schema, partial(_readable, definitions), _has_own_validator)


def as_key(value: Any) -> str:
    """A JSON value, written as the key of an object."""
    return value if isinstance(value, str) else to_json(value).decode()


def _has_own_validator(schema: Core) -> bool:
    """An author's own validator may turn JSON into anything."""
    return schema["type"] in ("function-before", "function-wrap", "function-plain") or bool(
        schema.get("custom_init")
    )


def _refuse_unreadable(schema: Core, config: Mapping[str, Any], unseen: dict[str, Core]) -> None:
    """Raises if a required value has no JSON form. Optional values and unions are not checked."""
    schema = unseen.pop(schema.get("schema_ref", ""), schema)
    config = schema.get("config", config)
    if schema["type"] in ("default", "nullable") or not schema.get("required", True):
        return
    if schema["type"] == "is-subclass":
        raise NoJsonFormError("JSON cannot hold a class, so take a Literal or an Enum")
    if _is_only_at_a_path(schema, config):
        raise NoJsonFormError("it cannot show an AliasPath, so use a nested model")
    if (keys := schema.get("keys_schema")) and keys["type"] in _NEVER_KEYS:
        raise NoJsonFormError("a JSON key cannot be a tuple or a set, so take a list")
    for key in () if _has_own_validator(schema) else _CHILD_KEYS:
        held = schema.get(key, [])
        if key == "fields" and isinstance(held, dict):
            held = list(held.values())
        for part in held if isinstance(held, list) else [held]:
            # A dataclass also lists its fields by name.
            if isinstance(part, dict):
                _refuse_unreadable(part, config, unseen)


def _readable(definitions: Mapping[str, Core], schema: Core) -> Any:
    if schema["type"] == "dict" and (keys := schema.get("keys_schema")):
        target = definitions.get(keys.get("schema_ref"), keys)
        if not all(isinstance(choice, str) for choice in _choices(target)):
            return schema | {"keys_schema": _looked_up(keys, _choices(target), as_key)}
    if schema["type"] == "tagged-union":
        members = {tag: held for tag, held in schema["choices"].items() if _is_plain_member(tag)}
        by_value = {tag.value: held for tag, held in members.items()}
        return schema | {"choices": schema["choices"] | by_value} if members else schema
    values = _choices(schema)
    if schema["type"] == "enum":
        values = [member.value for member in values]
    if not all(isinstance(value, _SCALARS) for value in values):
        return _looked_up(schema, _choices(schema), to_json)
    return schema


def _is_only_at_a_path(field: Core, config: Mapping[str, Any]) -> bool:
    alias = field.get("validation_alias")
    if not isinstance(alias, list) or field["schema"]["type"] == "default":
        return False
    paths = alias if isinstance(alias[0], list) else [alias]
    by_name = config.get("populate_by_name") or config.get("validate_by_name")
    return not by_name and all(len(path) > 1 for path in paths)


def _is_plain_member(tag: Any) -> bool:
    """Excludes members of a `StrEnum` or an `IntEnum`, which already equal their values."""
    return isinstance(tag, Enum) and not isinstance(tag, _SCALARS)


def _choices(schema: Core) -> list[Any]:
    key = {"enum": "members", "literal": "expected"}.get(schema["type"])
    return list(schema[key]) if key else []


def _looked_up(schema: Core, choices: list[Any], spell: Callable[[Any], Any]) -> Any:
    known = {spell(to_jsonable_python(choice)): choice for choice in choices}

    def look_up(value: Any) -> Any:
        return value if isinstance(value, Enum) else known.get(spell(value), value)

    inner = {key: held for key, held in schema.items() if key != "ref"}
    return core_schema.no_info_before_validator_function(look_up, inner, ref=schema.get("ref"))
