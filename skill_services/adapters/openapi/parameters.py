"""Decides which of an operation's parameters become arguments, and how each is written."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from skillway.skill_services.adapters.environment import HEADER_NAME, HEADER_VALUE, SECRET_NAME
from skillway.skill_services.adapters.openapi.credentials import Place, place_of
from skillway.skill_services.adapters.openapi.document import (
    Document,
    Node,
    Unmappable,
    unknown_keys,
)
from skillway.skill_services.adapters.openapi.media_types import essence, is_json
from skillway.skill_services.adapters.openapi.paths import PLACEHOLDER, Template
from skillway.skill_services.adapters.openapi.styles import DELIMITERS, Style, WrongValue, expanded

# The styles allowed in each location. The first is the default.
_STYLES = {
    "path": ("simple", "label", "matrix", *DELIMITERS),
    "header": ("simple", *DELIMITERS),
    "cookie": ("form",),
    "query": ("form", "deepObject", *DELIMITERS),
}
# Arguments may not set these headers, which say who is asking or how the request travels.
_RESERVED_HEADER = re.compile(
    "accept|accept-encoding|authorization|connection|content-(type|length|encoding)|cookie|expect"
    "|forwarded|host|te|trailer|transfer-encoding|upgrade|traceparent|tracestate|proxy-.*"
    "|x-forwarded-.*|x-real-ip|x-(original|rewrite)-ur[il]|x-(http-)?method(-override)?"
)
_KEYS = {"name", "in", "description", "required", "deprecated", "allowEmptyValue", "style"}
_KEYS |= {"explode", "allowReserved", "schema", "content", "example", "examples"}
_ALWAYS_SENT = {"accept", "accept-encoding", "content-length", "content-type", "host"}


@dataclass(frozen=True)
class Parameter:
    """Where one argument goes in the request, and how it is written there."""

    argument: str
    name: str
    location: str
    style: Style
    is_json: bool
    allows_slash: bool
    required: bool


def declared_in(document: Document, item: Node, operation: Node) -> list[Node]:
    """The path's parameters and the operation's, which replace those of the same name."""
    listed = [*document.part(item, "parameters"), *document.part(operation, "parameters")]
    nodes = [document.followed(node) for node in listed]
    return list({place_of(node["in"], node["name"]): node for node in nodes}.values())


def reconcile_with_path(
    template: Template, declared: list[Node], notes: list[str]
) -> tuple[Template, list[Node]]:
    """Adds the parameters that only the path names, and drops those that it has no place for."""
    found = {place_of(node["in"], node["name"]): node for node in declared}

    def is_a_query_parameter(piece: str) -> bool:
        name, _, value = piece.partition("=")
        inner = PLACEHOLDER.fullmatch(value)
        return bool(inner and ("query", name) in found and ("path", inner[1]) not in found)

    query = tuple(piece for piece in template.query if not is_a_query_parameter(piece))
    template = replace(template, query=query)
    for location, names in (("path", template.placeholders), ("query", template.listed)):
        for name in names:
            text = {"in": location, "name": name, "schema": {"type": "string"}}
            found.setdefault((location, name), text)
    kept = []
    for (location, name), node in found.items():
        if location == "path" and name not in template.placeholders:
            # Web frameworks write /users/:id or /users/<int:id>, which would be sent literally.
            if re.search(rf"[:<]{re.escape(name)}(?!\w)", template.path):
                raise Unmappable(f"its path must write the parameter {name!r} as {{{name}}}")
            notes.append(f"the path has no {{{name}}}, so the path parameter {name!r} is not sent")
        elif location != "query" or name not in template.query_names:
            kept.append(node)
        elif node.get("required"):
            notes.append(f"the path sets the query parameter {name!r}, so it is not an argument")
    return template, kept


def parameter_notes(document: Document, node: Node) -> Iterator[str]:
    """What the document says about an offered parameter that the skill does not do."""
    name = node["name"]
    if keys := unknown_keys(node, _KEYS):
        yield (
            f"the parameter {name!r} has keys that OpenAPI 3 does not know there, which are "
            f"ignored: {keys}. Its type belongs under `schema`"
        )
    for media, holder in (node.get("content") or {}).items():
        schema = document.part(document.followed(holder), "schema")
        is_string = isinstance(schema, dict) and schema.get("type") == "string"
        if not is_json(media) and not (essence(media) == "text/plain" and is_string):
            yield f"the parameter {name!r} is written like any other, and not as {media}"


def is_offered(node: Node, reserved: set[Place]) -> bool:
    location, name = place = place_of(node["in"], node["name"])
    return place not in reserved and not (location == "header" and _RESERVED_HEADER.fullmatch(name))


def default_headers(
    document: Document, declared: list[Node], reserved: set[Place], notes: list[str]
) -> dict[str, str]:
    """What is sent for the required headers that a call does not give."""
    defaults = {}
    for node in declared:
        location, name = place = place_of(node["in"], node["name"])
        # We always send Accept, so its default must come from us even if it is optional.
        if location != "header" or not (node.get("required") or name == "accept"):
            continue
        offered = is_offered(node, reserved)
        is_reserved = _RESERVED_HEADER.fullmatch(name) and name not in ("accept", "content-type")
        is_credential = place in reserved and SECRET_NAME.search(name)
        value = default_of(document, node, or_only_value=not offered)
        if value is not None and not is_reserved and not is_credential:
            defaults[name] = value
        elif not offered and place not in reserved and name not in _ALWAYS_SENT:
            notes.append(
                f"the required header {node['name']} cannot be an argument. "
                "Set it in SKILLWAY_UPSTREAM_HEADERS"
            )
    return defaults


def default_of(document: Document, header: Node, *, or_only_value: bool) -> str | None:
    schema: Any = document.followed(header.get("schema"))
    if not isinstance(schema, dict):
        return None
    parts = [schema, *map(document.followed, schema.get("allOf", ()))]
    values = [part.get("default") for part in parts if isinstance(part, dict)]
    if or_only_value:
        options = schema.get("enum", [])
        if str(header.get("name")).lower() == "accept":
            # Any of these will do, and JSON makes the best data.
            options = sorted(options, key=lambda media: not is_json(str(media)))[:1]
        values += [schema.get("const"), *(options if len(options) == 1 else ())]
    style = style_of(header, "header", "")
    for value in values:
        with suppress(WrongValue):
            if value is not None and HEADER_VALUE.fullmatch(
                text := expanded(style, "", value, str)
            ):
                return text
    return None


def parameter_of(argument: str, node: Node, *, required: bool) -> Parameter:
    name, location = node["name"], node["in"]
    if location not in _STYLES:
        raise Unmappable(f"the parameter {name!r} is `in: {location}`, which OpenAPI 3 lacks")
    if location in ("header", "cookie") and not HEADER_NAME.fullmatch(name):
        raise Unmappable(f"{name!r} cannot be the name of a {location}")
    return Parameter(
        argument,
        name,
        location,
        style_of(node, location, name),
        is_json=any(map(is_json, node.get("content") or ())),
        allows_slash=bool(node.get("allowReserved") or node.get("x-multi-segment")),
        required=required,
    )


def style_of(node: Node, location: str, name: str) -> Style:
    """The style of a parameter, or of a form field's `encoding` (with the location "query")."""
    usual = _STYLES[location][0]
    style = node.get("style") or usual
    explode = bool(node.get("explode", style == usual == "form"))
    if style in ("form", "simple"):
        # Documents mix these two up, and each location has only one of them.
        style = usual
    if style not in _STYLES[location]:
        raise Unmappable(f"{name!r} has the style {style!r}, which a {location} cannot have")
    return Style(style, explode, location == "query" and bool(node.get("allowReserved")))
