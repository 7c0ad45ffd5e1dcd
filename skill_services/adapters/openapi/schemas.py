"""Turns OpenAPI's schemas into the self-contained JSON Schema of one skill's arguments."""

from collections.abc import Mapping
from typing import Any

from jsonschema_rs import validator_for

from skillway.contracts.drafts import upgrade_bounds
from skillway.skill_services.adapters.names import marked, spelled_safely
from skillway.skill_services.adapters.openapi.document import Document, Node, Unmappable
from skillway.skill_services.adapters.openapi.read_only import (
    ITEMS,
    NO_FIELDS,
    Fields,
    ReadOnly,
    under,
)

_ONE = {"items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"}
_ONE |= {"unevaluatedProperties", "unevaluatedItems"}
_LISTS = {"allOf", "anyOf", "oneOf", "prefixItems"}
_MAPS = {"properties", "patternProperties", "dependentSchemas"}
_VALUES = {"type", "enum", "const", "default", "description", "format", "pattern", "required"}
_VALUES |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_VALUES |= {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"}
_VALUES |= {"uniqueItems", "minContains", "maxContains", "dependentRequired", "writeOnly"}
_VALUES |= {"contentMediaType", "contentEncoding", "deprecated"}
_UNCHECKED = {"$dynamicRef", "$recursiveRef", "dependencies", "additionalItems"}
# These apply other schemas to the same value.
_SAME_VALUE = {"$ref", "allOf", "anyOf", "oneOf", "then", "else"}
# Far more than fit in a contract. This stops YAML aliases that expand exponentially.
_MOST_NODES = 100_000


class Schemas:
    """Converts the schemas of one operation, and collects those that they refer to."""

    def __init__(self, document: Document, notes: list[str]) -> None:
        self._document = document
        self._notes = notes
        self._read_only = ReadOnly(document)
        self._names: dict[str, str] = {}
        self._waiting: list[str] = []
        self._inlining: set[str] = set()
        self._definitions: dict[str, Any] = {}
        self._nodes = 0

    def inlined(self, schema: Any) -> Any:
        """Converts an argument's schema, with a top-level reference replaced by its target."""
        if isinstance(schema, Mapping) and schema.keys() <= {"$ref", "description"}:
            schema = self._document.followed(schema)
        self._note_subtypes(schema)
        return self._convert(schema)

    def definitions(self) -> dict[str, Any]:
        """Converts and returns every schema that those converted so far refer to."""
        while self._waiting:
            reference = self._waiting.pop()
            target = self._document.target_of(reference)
            # This refuses references that lead only to each other.
            self._document.followed(target)
            self._definitions[self._names[reference]] = self._convert(target)
        return self._definitions

    def _convert(self, schema: Any, hidden: Fields = NO_FIELDS) -> Any:
        """`hidden` has the fields that other schemas for the same value mark as read-only."""
        self._count()
        if isinstance(schema, bool):
            return schema
        own = NO_FIELDS
        if schema.keys() & _SAME_VALUE or "required" in schema:
            own = self._read_only.fields(schema) - {()}
        hidden |= own
        converted = self._keywords(schema, hidden)
        if "$ref" in schema:
            self._refer(converted, schema["$ref"], hidden)
        if isinstance(required := converted.pop("required", None), list):
            converted["required"] = [n for n in dict.fromkeys(required) if (n,) not in hidden]
            _mention(converted, [name for name in required if (name,) in hidden - own])
        if "discriminator" in schema and "oneOf" in converted and "anyOf" not in converted:
            # The server tells the branches apart by a field, so a value may well fit several.
            converted["anyOf"] = converted.pop("oneOf")
        if converted.get("type") == "file":
            converted |= {"type": "string", "format": "binary"}
        if "pattern" in converted and not _is_pattern(converted["pattern"]):
            pattern = converted.pop("pattern")
            self._notes.append(f"the pattern {pattern!r} is not ECMA-262, and is not checked")
        for keyword in sorted(schema.keys() & _UNCHECKED):
            self._notes.append(f"`{keyword}` is not supported, so the API alone checks that part")
        for child in (schema.get("items"), *self._document.part(schema, "properties").values()):
            self._note_subtypes(child)
        nullable = schema.get("x-nullable") and self._document.is_swagger
        upgrade_bounds(converted)
        return _with_null(converted) if nullable or schema.get("nullable") else converted

    def _keywords(self, schema: Node, hidden: Fields) -> dict[str, Any]:
        converted: dict[str, Any] = {}
        for keyword, value in schema.items():
            same = hidden if keyword in _SAME_VALUE else NO_FIELDS
            if keyword == "items" and isinstance(value, list):
                converted["prefixItems"] = [self._convert(item) for item in value]
            elif keyword in _ONE:
                inner = under(ITEMS, hidden) if keyword == "items" else same
                converted[keyword] = self._convert(value, inner)
            elif keyword in _LISTS:
                converted[keyword] = [self._convert(branch, same) for branch in value]
            elif keyword in _MAPS:
                converted[keyword] = {
                    name: self._convert(field, under(name, hidden))
                    for name, field in self._document.part(schema, keyword).items()
                    if not self._is_marked_read_only(field)
                }
            elif keyword in ("const", "default"):
                converted[keyword] = self._copy(value)
            elif keyword in _VALUES and value is not None:
                converted[keyword] = self._copy(self._document.followed(value))
        return converted

    def _refer(self, converted: dict[str, Any], reference: str, hidden: Fields) -> None:
        target = self._document.target_of(reference)
        from_outside = hidden - self._read_only.fields(target)
        if reference not in self._inlining and any(
            self._read_only.is_required(path, target) for path in from_outside
        ):
            # The shared definition requires a field that is read-only only here.
            self._inlining.add(reference)
            converted.setdefault("allOf", []).append(self._convert(target, hidden))
            self._inlining.remove(reference)
        else:
            converted["$ref"] = f"#/$defs/{self._name(reference)}"

    def _name(self, reference: str) -> str:
        if reference not in self._names:
            home = "#/definitions/" if self._document.is_swagger else "#/components/schemas/"
            name = reference.removeprefix(home)
            plain = name and name == spelled_safely(name)
            self._names[reference] = name if plain else marked("", name[-40:], reference)
            self._waiting.append(reference)
        return self._names[reference]

    def _note_subtypes(self, schema: Any) -> None:
        schema = self._document.followed(schema)
        is_parent = isinstance(schema, Mapping) and "discriminator" in schema
        if is_parent and not schema.keys() & {"oneOf", "anyOf"} and not schema.get("readOnly"):
            self._notes.append(
                "the fields that a `discriminator` adds are sent, but not listed or checked. "
                "To list them, name the subtypes in a `oneOf`"
            )

    def _is_marked_read_only(self, field: Any) -> bool:
        field = self._document.followed(field)
        return isinstance(field, Mapping) and bool(field.get("readOnly"))

    def _copy(self, value: Any) -> Any:
        self._count()
        if isinstance(value, Mapping):
            return {key: self._copy(child) for key, child in value.items()}
        return [self._copy(child) for child in value] if isinstance(value, list) else value

    def _count(self) -> None:
        self._nodes += 1
        if self._nodes > _MOST_NODES:
            raise Unmappable("the schema of its arguments is too large for a contract")


def _mention(schema: dict[str, Any], names: list[str]) -> None:
    """Mentions dropped read-only fields, since some APIs do want one, such as a linked id."""
    if names:
        words = f"The API may also want {', '.join(names)}, which it otherwise sets itself."
        schema["description"] = f"{schema.get('description', '')}\n\n{words}".lstrip()


def _is_pattern(pattern: Any) -> bool:
    try:
        validator_for({"pattern": pattern})
    except ValueError:
        return False
    return True


def _with_null(schema: dict[str, Any]) -> dict[str, Any]:
    if schema.keys() & {"$ref", "allOf", "anyOf", "oneOf"}:
        note = {key: schema.pop(key) for key in ("description",) if key in schema}
        return {**note, "anyOf": [schema, {"type": "null"}]}
    if isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
    if None not in schema.get("enum", [None]):
        schema["enum"].append(None)
    return schema
