"""Turns OpenAPI's schemas into the self-contained JSON Schema of one skill's arguments."""

from collections.abc import Mapping
from typing import Any

from skillway.skill_services.adapters.names import marked, spelled_safely
from skillway.skill_services.adapters.openapi.document import Node, Unmappable, followed, target_of

_ONE = {"items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"}
_ONE |= {"unevaluatedProperties", "unevaluatedItems"}
_LISTS = {"allOf", "anyOf", "oneOf", "prefixItems"}
_MAPS = {"properties", "patternProperties", "dependentSchemas"}
_VALUES = {"type", "enum", "const", "default", "description", "format", "pattern", "required"}
_VALUES |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_VALUES |= {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"}
_VALUES |= {"uniqueItems", "minContains", "maxContains", "dependentRequired", "writeOnly"}
_VALUES |= {"contentMediaType", "contentEncoding", "deprecated"}
_COMPONENTS = "#/components/schemas/"
# Far more than fits a contract. It stops YAML aliases that multiply.
_MOST_NODES = 100_000


class Schemas:
    """Converts the schemas of one operation, and collects those that they refer to."""

    def __init__(self, document: Node) -> None:
        self._document = document
        self._names: dict[str, str] = {}
        self._waiting: list[str] = []
        self._nodes = 0

    def inlined(self, schema: Any) -> Any:
        """An argument's schema, with its fields in sight rather than behind a reference."""
        if isinstance(schema, Mapping) and schema.keys() <= {"$ref", "description"}:
            schema = followed(schema, self._document)
        return self._convert(schema)

    def definitions(self) -> dict[str, Any]:
        definitions = {}
        while self._waiting:
            reference = self._waiting.pop()
            target = target_of(reference, self._document)
            definitions[self._names[reference]] = self._convert(target)
        return definitions

    def _convert(self, schema: Any) -> Any:
        self._count()
        if isinstance(schema, bool):
            return schema
        converted: dict[str, Any] = {}
        for keyword, value in schema.items():
            if keyword == "$ref":
                converted[keyword] = f"#/$defs/{self._name(value)}"
            elif keyword in _ONE:
                converted[keyword] = self._convert(value)
            elif keyword in _LISTS:
                converted[keyword] = [self._convert(branch) for branch in value]
            elif keyword in _MAPS:
                converted[keyword] = {
                    name: self._convert(field)
                    for name, field in (value or {}).items()
                    if not self._read_only(field)
                }
            elif keyword in _VALUES and (value is not None or keyword in ("const", "default")):
                converted[keyword] = self._copy(value)
        if isinstance(required := converted.pop("required", None), list):
            servers_own = self._read_only_fields(schema)
            converted["required"] = [n for n in dict.fromkeys(required) if n not in servers_own]
        if "discriminator" in schema and "oneOf" in converted and "anyOf" not in converted:
            # The server tells the branches apart by a field, so a value may well fit several.
            converted["anyOf"] = converted.pop("oneOf")
        converted = _with_bounds(converted)
        return _with_null(converted) if schema.get("nullable") else converted

    def _name(self, reference: str) -> str:
        if reference not in self._names:
            name = reference.removeprefix(_COMPONENTS)
            plain = name and name == spelled_safely(name)
            self._names[reference] = name if plain else marked("", name[-40:], reference)
            self._waiting.append(reference)
        return self._names[reference]

    def _read_only(self, field: Any) -> bool:
        return isinstance(field, Mapping) and bool(followed(field, self._document).get("readOnly"))

    def _read_only_fields(self, schema: Node) -> set[str]:
        """Fields that only the server sets. A request need not have them, even if `required`."""
        parts = [schema, *(followed(part, self._document) for part in schema.get("allOf", ()))]
        fields = (field for part in parts for field in (part.get("properties") or {}).items())
        return {name for name, field in fields if self._read_only(field)}

    def _copy(self, value: Any) -> Any:
        self._count()
        if isinstance(value, Mapping):
            return {key: self._copy(child) for key, child in value.items()}
        return [self._copy(child) for child in value] if isinstance(value, list) else value

    def _count(self) -> None:
        self._nodes += 1
        if self._nodes > _MOST_NODES:
            raise Unmappable("the schema of its arguments is too large for a contract")


def _with_bounds(schema: dict[str, Any]) -> dict[str, Any]:
    """In 3.0, `exclusiveMinimum` is a flag on `minimum`."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    return schema


def _with_null(schema: dict[str, Any]) -> dict[str, Any]:
    if schema.keys() & {"$ref", "allOf", "anyOf", "oneOf"}:
        note = {key: schema.pop(key) for key in ("description",) if key in schema}
        return {**note, "anyOf": [schema, {"type": "null"}]}
    if isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
    if None not in schema.get("enum", [None]):
        schema["enum"].append(None)
    return schema
