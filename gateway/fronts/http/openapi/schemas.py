"""Turns types into JSON Schemas with msgspec, and adapts the schemas for the API's clients."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec.inspect import Metadata, multi_type_info, type_info

from skillway.gateway.fronts.http.openapi.spec import DOCUMENTED_TYPE

Schema = dict[str, Any]

_REFERENCE = "#/components/schemas/"
# Classes whose names in the code are too vague or too internal to publish.
_PUBLIC_NAMES = {
    "InstanceListing": "Instance",
    "Request": "RolloutOptions",
    "RouteChangeRequest": "Order",
    "SkillListing": "Skill",
    "VersionListing": "SkillVersion",
}


class Schemas:
    """The schemas of some types, and the named components that those refer to."""

    def __init__(self, types: Iterable[Any]) -> None:
        self._types = list(types)
        # A schema holds only JSON, so it names the type from `documented_as` by its repr.
        self._documented = {repr(shape): shape for shape in _documented_types(self._types)}
        self._types += self._documented.values()
        self._schemas, self._named = msgspec.json.schema_components(
            self._types, ref_template="{name}"
        )

    def of(self, shape: Any) -> Schema:
        return self._adapted(self._generated(shape))

    def fields_of(self, struct: Any) -> Schema:
        """The struct's schema itself, where `of` gives a reference to it."""
        return self._adapted(self._named[self._generated(struct)["$ref"]])

    def components(
        self, bodies: Iterable[Any], replies: Iterable[Any], queries: Iterable[Any]
    ) -> dict[str, Schema]:
        """The schemas that these types refer to, directly or not, by their public names."""
        # A query's fields become parameters, so the query itself needs no component.
        fields = [self._named[self._generated(query)["$ref"]] for query in queries]
        in_requests = self._reached([*map(self._generated, bodies), *fields])
        in_replies = self._reached(map(self._generated, replies))
        components: dict[str, Schema] = {}
        for key in sorted(in_requests | in_replies, key=self._name):
            schema = self._adapted(self._named[key])
            if key not in in_requests:
                _require_defaults(schema)
            if (name := self._name(key)) in components:
                raise TypeError(f"Two types would be published as {name}. Rename {key}.")
            components[name] = schema | {"title": name}
        return components

    def _generated(self, shape: Any) -> Schema:
        return self._schemas[self._types.index(shape)]

    def _name(self, key: str) -> str:
        name: str = self._named[key]["title"]
        return _PUBLIC_NAMES.get(name) or name.lstrip("_").removesuffix("Document")

    def _reached(self, schemas: Iterable[Schema]) -> set[str]:
        found: set[str] = set()
        waiting = list(schemas)
        while waiting:
            for part in _objects(waiting.pop()):
                if DOCUMENTED_TYPE in part:
                    waiting.append(self._generated(self._documented[part[DOCUMENTED_TYPE]]))
                elif (key := part.get("$ref")) and key not in found:
                    found.add(key)
                    waiting.append(self._named[key])
        return found

    def _adapted(self, schema: Schema) -> Schema:
        if DOCUMENTED_TYPE in schema:
            own = {"description": schema["description"]} if "description" in schema else {}
            return self.of(self._documented[schema[DOCUMENTED_TYPE]]) | own
        adapted = dict(schema)
        if "$ref" in schema:
            adapted["$ref"] = _REFERENCE + self._name(schema["$ref"])
        # Generators of clients make an enum only of values whose type is stated.
        if "enum" in schema and all(isinstance(value, str) for value in schema["enum"]):
            adapted["type"] = "string"
        for keyword in ("items", "additionalProperties"):
            if isinstance(schema.get(keyword), dict):
                adapted[keyword] = self._adapted(schema[keyword])
        for keyword in schema.keys() & {"anyOf", "prefixItems"}:
            adapted[keyword] = [self._adapted(option) for option in schema[keyword]]
        if "properties" in schema:
            adapted["properties"] = {n: self._adapted(s) for n, s in schema["properties"].items()}
        return adapted


def _documented_types(types: Iterable[Any]) -> Iterator[Any]:
    """Every type that `documented_as` names, at any depth in these."""
    waiting: list[object] = [multi_type_info(types)]
    seen: set[int] = set()
    for node in waiting:
        if id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, Metadata) and (shape := (node.extra or {}).get(DOCUMENTED_TYPE)):
            yield shape
            waiting.append(type_info(shape))
        elif isinstance(node, msgspec.Struct):
            waiting += msgspec.structs.astuple(node)
        elif isinstance(node, tuple):
            waiting += node


def _require_defaults(reply: Schema) -> None:
    """A field with a default is optional in a request, but a reply always has it."""
    for name, field in reply.get("properties", {}).items():
        if "default" in field:
            del field["default"]
            reply["required"] = [*reply["required"], name]


def _objects(part: Any) -> Iterator[Schema]:
    if isinstance(part, dict):
        yield part
        part = list(part.values())
    if isinstance(part, list):
        for child in part:
            yield from _objects(child)
