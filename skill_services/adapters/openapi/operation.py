"""One operation of a document: the schema of its arguments, and where each of them goes."""

import re
from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from skillway.contracts.contract import Effect
from skillway.contracts.schemas import objects_in
from skillway.skill_services.adapters.environment import HEADER_NAME
from skillway.skill_services.adapters.openapi.credentials import Place, place_of
from skillway.skill_services.adapters.openapi.document import Node, Unmappable, followed
from skillway.skill_services.adapters.openapi.schemas import Schemas

BODY = "body"
PLACEHOLDER = re.compile(r"\{([^{}]*)\}")

_STYLES = {
    "path": ("simple",),
    "header": ("simple",),
    "cookie": ("form",),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
}
EFFECTS = {
    "get": Effect.READ,
    "head": Effect.READ,
    "options": Effect.READ,
    "put": Effect.IDEMPOTENT,
    "delete": Effect.IDEMPOTENT,
    "post": Effect.WRITE,
    "patch": Effect.WRITE,
}
_PLAIN_JSON = ("application/json", "application/merge-patch+json")
# These say who is asking, or where and how the request travels.
_RESERVED_HEADER = re.compile(
    "accept|accept-encoding|authorization|connection|content-(type|length|encoding)|cookie|expect"
    "|forwarded|host|te|trailer|transfer-encoding|upgrade|traceparent|tracestate|proxy-.*"
    "|x-forwarded-.*|x-real-ip|x-(original|rewrite)-ur[il]|x-(http-)?method(-override)?"
)


class Encoding(Enum):
    """How a body is written, the most wanted first."""

    JSON = auto()
    FORM = auto()
    MULTIPART = auto()
    TEXT = auto()


@dataclass(frozen=True)
class Parameter:
    argument: str
    name: str
    location: str
    # One of OpenAPI's styles, or "json".
    style: str
    explode: bool
    allows_slash: bool = False


@dataclass(frozen=True)
class Body:
    encoding: Encoding
    media_type: str


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    parameters: tuple[Parameter, ...]
    body: Body | None
    input_schema: dict[str, Any]


def read_operation(
    document: Node, method: str, path: str, item: Node, reserved: set[Place]
) -> Operation:
    declared = _declared(document, path, item, item[method], reserved)
    request = followed(item[method].get("requestBody") or {}, document)
    content = request.get("content") or {}
    schemas = Schemas(document)
    uses = Counter([node["name"] for node in declared] + [BODY] * bool(content))
    parameters, properties, required = [], {}, []
    for node in declared:
        name = node["name"] if uses[node["name"]] == 1 else f"{node['in']}_{node['name']}"
        if name in properties:
            raise Unmappable(f"two of its parameters would be named {name!r}")
        parameters.append(_parameter(name, node))
        holder = next(iter(node["content"].values())) if node.get("content") else node
        properties[name] = _described(schemas.inlined(holder.get("schema", {})), node)
        required += [name] * bool(node.get("required") or node["in"] == "path")
    body = _body(content) if content else None
    if body:
        schema = (content[body.media_type] or {}).get("schema", {})
        schema = {"type": "string"} if body.encoding is Encoding.TEXT else schemas.inlined(schema)
        properties[BODY] = _described(schema, request)
        required += [BODY] * bool(request.get("required"))
    optional = {"required": required, "$defs": schemas.definitions()}
    input_schema = {"type": "object", "properties": properties}
    input_schema |= {keyword: value for keyword, value in optional.items() if value}
    if body and body.encoding is Encoding.MULTIPART and _takes_file(input_schema):
        raise Unmappable("it uploads a file")
    return Operation(method.upper(), path, tuple(parameters), body, input_schema)


def _declared(
    document: Node, path: str, item: Node, operation: Node, reserved: set[Place]
) -> list[Node]:
    if not path.startswith("/") or "?" in path or "#" in path:
        raise Unmappable("its path must start with / and hold no ? or #")
    found: dict[Place, Node] = {}
    for node in [*(item.get("parameters") or ()), *(operation.get("parameters") or ())]:
        parameter = followed(node, document)
        found[place_of(parameter["in"], parameter["name"])] = parameter
    for name in PLACEHOLDER.findall(path):
        found.setdefault(("path", name), {"in": "path", "name": name, "schema": {"type": "string"}})
    return [
        parameter
        for (location, name), parameter in found.items()
        if (location, name) not in reserved
        and not (location == "header" and _RESERVED_HEADER.fullmatch(name))
        and not (location == "path" and f"{{{name}}}" not in path)
    ]


def _parameter(argument: str, node: Node) -> Parameter:
    name, location = node["name"], node["in"]
    if location not in _STYLES:
        raise Unmappable(f"the parameter {name!r} is `in: {location}`, which OpenAPI 3 lacks")
    style = node.get("style", _STYLES[location][0])
    if style not in _STYLES[location]:
        raise Unmappable(f"the parameter {name!r} has the style {style!r}")
    if location in ("header", "cookie") and not HEADER_NAME.fullmatch(name):
        raise Unmappable(f"{name!r} cannot be the name of a {location}")
    explode = node.get("explode", style == "form")
    allows_slash = bool(node.get("allowReserved") or node.get("x-multi-segment"))
    style = "json" if any("json" in media for media in node.get("content") or ()) else style
    return Parameter(argument, name, location, style, explode, allows_slash)


def _body(content: Node) -> Body:
    bodies = [Body(encoding, media) for media in content if (encoding := _encoding(media))]
    if not bodies:
        raise Unmappable(f"its body is {' or '.join(content)}, not JSON, a form or text")
    plain = [body for body in bodies if body.media_type in _PLAIN_JSON]
    return min(plain or bodies, key=lambda body: body.encoding.value)


def _encoding(media_type: str) -> Encoding | None:
    kind = media_type.partition(";")[0].strip().lower()
    if kind.endswith(("/json", "+json")) or kind == "*/*":
        return Encoding.JSON
    if kind == "application/x-www-form-urlencoded":
        return Encoding.FORM
    if kind == "multipart/form-data":
        return Encoding.MULTIPART
    return Encoding.TEXT if kind.startswith("text/") else None


def _takes_file(schema: Node) -> bool:
    return any(
        node.get("format") == "binary" or "contentMediaType" in node for node in objects_in(schema)
    )


def _described(schema: Any, holder: Node) -> Any:
    if isinstance(schema, dict) and holder.get("description"):
        return schema | {"description": str(holder["description"])}
    return schema
