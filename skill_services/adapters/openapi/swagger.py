"""Restates the parts of a Swagger 2.0 document as OpenAPI 3 has them."""

from typing import Any

from skillway.skill_services.adapters.openapi.document import Document, Node, Unmappable
from skillway.skill_services.adapters.openapi.media_types import FORM, MULTIPART, essence

_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
_OF_THE_PARAMETER = {"name", "in", "required", "description", "collectionFormat"}


def server_of(root: Node) -> str | None:
    if not root.get("host"):
        return None
    schemes = root.get("schemes") or ["https"]
    scheme = "http" if "http" in schemes and "https" not in schemes else "https"
    return f"{scheme}://{root['host']}/{str(root.get('basePath') or '').strip('/')}".rstrip("/")


def security_scheme(scheme: Node) -> Node:
    return {"type": "http", "scheme": "basic"} if scheme["type"] == "basic" else scheme


def parameters_and_body(
    document: Document, operation: Node, declared: list[Node]
) -> tuple[list[Node], Node]:
    """An operation's parameters, and the request body that some of them make up."""
    consumes = list(operation.get("consumes", document.root.get("consumes")) or ())
    parameters = [_parameter(node) for node in declared if node["in"] not in ("body", "formData")]
    bodies = [node for node in declared if node["in"] == "body"]
    fields = [node for node in declared if node["in"] == "formData"]
    if len(bodies) + bool(fields) > 1:
        raise Unmappable("it has more than one body")
    if bodies:
        (body,) = bodies
        content = {media: {"schema": body.get("schema", {})} for media in consumes or ["*/*"]}
        return parameters, {**body, "content": content}
    return parameters, _form(fields, consumes) if fields else {}


def _parameter(node: Node) -> Node:
    own = {key: node[key] for key in (_OF_THE_PARAMETER - {"collectionFormat"}) & node.keys()}
    return {**own, "schema": _schema(node), **_style(node)}


def _form(fields: list[Node], consumes: list[str]) -> Node:
    offered = set(map(essence, consumes))
    uploads = any("file" in (f.get("type"), (f.get("items") or {}).get("type")) for f in fields)
    multipart = uploads or (MULTIPART in offered and FORM not in offered)
    required = [field["name"] for field in fields if field.get("required")]
    properties = {
        field["name"]: {**_schema(field), "description": field.get("description")}
        for field in fields
    }
    schema: dict[str, Any] = {"type": "object", "properties": properties}
    schema |= {"required": required} if required else {}
    holder = {"schema": schema, "encoding": {field["name"]: _style(field) for field in fields}}
    return {"required": bool(required), "content": {MULTIPART if multipart else FORM: holder}}


def _schema(node: Node) -> Node:
    if (node.get("items") or {}).get("type") == "array":
        raise Unmappable(f"the parameter {node['name']!r} is an array of arrays")
    # Only a body may have `schema`, but many documents give one to other parameters too.
    return node.get("schema") or {k: v for k, v in node.items() if k not in _OF_THE_PARAMETER}


def _style(node: Node) -> Node:
    if node.get("type") != "array":
        return {}
    kind = node.get("collectionFormat", "csv")
    if kind in _STYLES:
        return {"style": _STYLES[kind], "explode": False}
    if kind not in ("csv", "multi"):
        raise Unmappable(f"the parameter {node['name']!r} has the collectionFormat {kind!r}")
    return {"explode": kind == "multi"}
