"""One operation of a document: the schema of its arguments, and where each of them goes."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from skillway.contracts import json_text
from skillway.contracts.limits import CONTRACT_BYTES, KIB
from skillway.contracts.subschemas import subschemas
from skillway.skill_services.adapters.openapi import swagger
from skillway.skill_services.adapters.openapi.bodies import (
    BODY,
    CONTENT_TYPE,
    FILE_WORDS,
    Body,
    read_body,
)
from skillway.skill_services.adapters.openapi.credentials import Place, place_of
from skillway.skill_services.adapters.openapi.document import Document, Node, Unmappable
from skillway.skill_services.adapters.openapi.entries import Entry
from skillway.skill_services.adapters.openapi.parameters import (
    Parameter,
    declared_in,
    default_headers,
    is_offered,
    parameter_notes,
    parameter_of,
    reconcile_with_path,
)
from skillway.skill_services.adapters.openapi.paths import Template
from skillway.skill_services.adapters.openapi.schemas import Schemas
from skillway.skill_services.adapters.openapi.unions import loosen_overlaps

_KEYS = {"tags", "summary", "description", "externalDocs", "operationId", "parameters", "servers"}
_KEYS |= {"requestBody", "responses", "callbacks", "deprecated", "security"}
_KEYS |= {"consumes", "produces", "schemes"}


@dataclass(frozen=True)
class Operation:
    """All that is needed to describe one operation as a skill, and to build its requests."""

    method: str
    template: Template
    parameters: tuple[Parameter, ...]
    # Headers in lower case, which an argument or a credential replaces.
    default_headers: dict[str, str]
    body: Body | None
    description: str
    input_schema: dict[str, Any]
    # What the document says that the skill does not do.
    notes: tuple[str, ...]


def read_operation(
    document: Document, entry: Entry, reserved: set[Place], filled: set[Place]
) -> Operation:
    """`reserved` is where any credential may go, and `filled` is where this operation's do."""
    unknown = [key for key in entry.node if key not in _KEYS and not key.startswith("x-")]
    notes = [f"`{key}` is not part of an OpenAPI operation, and is ignored" for key in unknown]
    declared = declared_in(document, entry.item, entry.node)
    request = document.part(entry.node, "requestBody")
    if document.is_swagger and not request:
        declared, request = swagger.parameters_and_body(document, entry.node, declared)
    template, declared = reconcile_with_path(Template.parse(entry.path), declared, notes)
    defaults = default_headers(document, declared, reserved, notes)
    offered = [node for node in declared if is_offered(node, reserved)]
    notes += [note for node in offered for note in parameter_notes(document, node)]
    unsent = reserved - filled - {("header", name) for name in defaults}
    notes += [
        f"the required parameter {node['name']!r} is not sent, since its name is kept for a "
        "credential that this operation does not get. Check the operation's `security`"
        for node in declared
        if node.get("required") and place_of(node["in"], node["name"]) in unsent
    ]
    schemas = Schemas(document, notes)
    content = document.part(request, "content")
    if request and not content:
        notes.append("the request body has no `content`, so none is sent")
    body = read_body(document, content, schemas, notes) if content else None
    of_body = body.arguments if body else {}

    uses = Counter([*(node["name"] for node in offered), *of_body])
    parameters, properties, required = [], {}, []
    for node in offered:
        name = node["name"] if uses[node["name"]] == 1 else f"{node['in']}_{node['name']}"
        if name in properties or name in of_body:
            raise Unmappable(f"two of its parameters would be named {name!r}")
        has_default = node["in"] == "header" and node["name"].lower() in defaults
        is_required = node["in"] == "path" or bool(node.get("required") and not has_default)
        parameters.append(parameter_of(name, node, required=is_required))
        holder = next(iter(node["content"].values())) if node.get("content") else node
        properties[name] = _described(document, schemas.inlined(holder.get("schema", {})), node)
        required += [name] * is_required
    if body:
        properties |= of_body | {BODY: _described(document, of_body[BODY], request)}
        if request.get("required"):
            required += [BODY] if body.media_type else [BODY, CONTENT_TYPE]

    optional = {"required": required, "$defs": schemas.definitions()}
    input_schema = {"type": "object", "properties": properties}
    input_schema |= {keyword: value for keyword, value in optional.items() if value}
    loosen_overlaps(input_schema)
    description = _description(document, entry)
    _fit(input_schema, description, notes)
    return Operation(
        entry.method.upper(),
        template,
        tuple(parameters),
        defaults,
        body,
        description,
        input_schema,
        tuple(dict.fromkeys(notes)),
    )


def _described(document: Document, schema: Any, holder: Node) -> Any:
    if not isinstance(schema, dict) or not (words := document.text(holder, "description")):
        return schema
    if schema.get("description") == FILE_WORDS:
        words = f"{words}\n\n{FILE_WORDS}"
    return schema | {"description": words}


def _description(document: Document, entry: Entry) -> str:
    parts = (
        document.text(entry.node, key) or document.text(entry.item, key)
        for key in ("summary", "description")
    )
    text = "\n\n".join(dict.fromkeys(filter(None, map(str.strip, parts))))
    return ("Deprecated. " if entry.node.get("deprecated") else "") + (text or str(entry))


def _fit(input_schema: dict[str, Any], description: str, notes: list[str]) -> None:
    """Drops the words of nested fields from a schema that is too large for a contract."""
    if len(json_text.canonical([input_schema, description])) > CONTRACT_BYTES - KIB // 4:
        kept = set(map(id, input_schema["properties"].values()))
        nested: list[Any] = [each for each in subschemas(input_schema) if id(each) not in kept]
        for schema in nested:
            schema.pop("description", None)
        notes.append("the descriptions of nested fields are left out, to fit the contract limit")
