"""Chooses one of an operation's request bodies, and the arguments that fill it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from skillway.contracts.subschemas import Schema, applying, subschemas
from skillway.skill_services.adapters.environment import HEADER_NAME
from skillway.skill_services.adapters.openapi.document import (
    Document,
    Node,
    Unmappable,
    unknown_keys,
)
from skillway.skill_services.adapters.openapi.media_types import (
    FORM,
    MULTIPART,
    OCTETS,
    essence,
    is_json,
    is_markup,
)
from skillway.skill_services.adapters.openapi.parameters import default_of, style_of
from skillway.skill_services.adapters.openapi.schemas import Schemas
from skillway.skill_services.adapters.openapi.styles import Style

BODY = "body"
CONTENT_TYPE = "body_media_type"
FILENAMES = "body_filenames"

_PLAIN_JSON = ("application/json", "application/merge-patch+json")
_TOKEN = "[A-Za-z0-9!#$&^_.+-]+"
_ANNOTATIONS = {"description", "deprecated", "writeOnly"}
_MEDIA_TYPE_KEYS = {"schema", "encoding", "example", "examples", "description"}
# Keywords that constrain nothing about a text, apart from its type.
_ANY_TEXT = _ANNOTATIONS | {"type", "title", "format", "default", "nullable", "example", "examples"}
FILE_WORDS = "The file's content, in base64."


class Encoding(Enum):
    """How a body is written, in order of preference."""

    JSON = auto()
    FORM = auto()
    MULTIPART = auto()
    TEXT = auto()
    # Text of a type outside text/*, such as XML.
    MARKUP = auto()
    BINARY = auto()


class Upload(Enum):
    """Whether a multipart field holds a file."""

    NEVER = auto()
    ALWAYS = auto()
    # It may also be text, such as a URL, so the call says which by giving a filename.
    IF_NAMED = auto()


@dataclass(frozen=True)
class Field:
    """How one field of a form is written: in its style if it has one, otherwise by media type."""

    style: Style | None = None
    media_types: tuple[str, ...] = ()
    upload: Upload = Upload.NEVER
    is_array: bool = False
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Body:
    """The request body that an operation is sent with, and how arguments fill it."""

    encoding: Encoding
    media_type: str
    # The schemas of `body` and of the arguments that go with it.
    arguments: dict[str, Any]
    fields: Mapping[str, Field] = field(default_factory=dict)


def read_body(document: Document, content: Node, schemas: Schemas, notes: list[str]) -> Body:
    holders = {media: document.followed(holder) or {} for media, holder in content.items()}
    kinds = {media: _encoding(document, media, holder) for media, holder in holders.items()}
    plain = [media for media in kinds if media in _PLAIN_JSON]
    media = min(plain or kinds, key=lambda each: kinds[each].value)
    encoding, holder = kinds[media], holders[media]
    if encoding is Encoding.BINARY:
        return _binary([each for each in kinds if kinds[each] is encoding])
    for other, kind in kinds.items():
        if other != media and _uploads(document, kind, holders[other]):
            notes.append(
                f"the body is sent as {media}, so files cannot be sent as {other}. "
                "To send them, leave only that media type in the document"
            )
    if keys := unknown_keys(holder, _MEDIA_TYPE_KEYS):
        notes.append(
            f"the {media} body has keys that OpenAPI does not know there, which are "
            f"ignored: {keys}. Its type belongs under `schema`"
        )
    is_text = encoding is Encoding.TEXT
    if encoding is Encoding.MARKUP or (is_text and _limits_text(document, media, holder)):
        notes.append(f"the {media} body is given as text, and is not checked")
    if encoding is Encoding.MARKUP:
        return Body(encoding, media, {BODY: {"type": "string", "contentMediaType": media}})
    if is_text:
        return Body(encoding, media, {BODY: {"type": "string"}})
    schema = schemas.inlined(holder.get("schema", {}))
    if encoding is Encoding.JSON:
        return Body(encoding, media, {BODY: schema})
    if isinstance(schema, dict) and schema.get("type") in ("string", "array"):
        raise Unmappable(f"its {media} body is not an object, so its fields have no names")
    root = {"allOf": [schema], "$defs": schemas.definitions()}
    fields = _fields(document, holder, root, encoding is Encoding.MULTIPART, notes)
    return Body(encoding, media, {BODY: schema, **_filenames(fields)}, fields)


def _limits_text(document: Document, media_type: str, holder: Node) -> bool:
    """Whether the document constrains a text/* body beyond being a string."""
    schema = document.part(holder, "schema")
    if is_markup(media_type) or not isinstance(schema, Mapping):
        return is_markup(media_type)
    return schema.get("type", "string") != "string" or bool(unknown_keys(schema, _ANY_TEXT))


def _encoding(document: Document, media_type: str, holder: Node) -> Encoding:
    kind = essence(media_type)
    schema = document.followed(holder.get("schema"))
    schema = schema if isinstance(schema, Mapping) else {}
    is_bytes = schema.get("format") == "binary" or schema.get("type") == "file"
    has_fields = schema.get("type") in ("object", "array") or "properties" in schema
    if (
        is_json(kind)
        or (kind == "*/*" and not is_bytes)
        or (kind == "application/*" and has_fields)
    ):
        return Encoding.JSON
    if kind == FORM:
        return Encoding.FORM
    if kind == MULTIPART or (kind.startswith("multipart/") and has_fields):
        return Encoding.MULTIPART
    if kind.startswith("text/"):
        return Encoding.TEXT
    # The API itself wants base64 here, so the text is sent as it is.
    stays_encoded = any(
        str(schema.get(k)).startswith("base64") for k in ("format", "contentEncoding")
    )
    is_text = stays_encoded or (is_markup(kind) and not is_bytes)
    return Encoding.MARKUP if is_text else Encoding.BINARY


def _uploads(document: Document, encoding: Encoding, holder: Node) -> bool:
    if encoding is not Encoding.MULTIPART:
        return encoding is Encoding.BINARY
    schemas = Schemas(document, [])
    try:
        root = {"allOf": [schemas.inlined(holder.get("schema", {}))]}
        return any(map(_is_file, subschemas(root | {"$defs": schemas.definitions()})))
    except Unmappable:
        return False


def _binary(offered: list[str]) -> Body:
    arguments: dict[str, Any] = {BODY: _as_base64({})}
    exact = [media for media in offered if "*" not in media]
    is_open = any(essence(media) in (OCTETS, "*/*", "application/*") for media in offered)
    default = OCTETS if is_open else exact[0] if len(offered) == len(exact) == 1 else ""
    if len(offered) > 1 or not exact:
        patterns = (re.escape(essence(media)).replace(r"\-", "-") for media in offered)
        pattern = "|".join(each.replace(r"\*", _TOKEN) for each in patterns)
        choice = {"enum": exact} if exact == offered else {"pattern": f"^({pattern})$"}
        words = f"The file's media type: {', '.join(offered)}."
        arguments[CONTENT_TYPE] = {"type": "string", "description": words, **choice}
    return Body(Encoding.BINARY, default, arguments)


def _fields(
    document: Document, holder: Node, root: Schema, multipart: bool, notes: list[str]
) -> dict[str, Field]:
    encodings = document.part(holder, "encoding")
    declared: dict[str, list[Any]] = {name: [] for name in encodings}
    for part in applying(root, root):
        for name, schema in part.get("properties", {}).items():
            declared.setdefault(name, []).append(schema)
    fields = {}
    files: list[Any] = []
    for name, schemas in declared.items():
        encoding = document.followed(encodings.get(name)) or {}
        own = list(applying({"allOf": schemas}, root))
        leaves = own + [each for part in own for each in applying(part.get("items"), root)]
        stated = str(encoding.get("contentType") or "").split(",")
        stated += [str(leaf.get("contentMediaType", "")) for leaf in leaves]
        found = [leaf for leaf in leaves if multipart and _is_file(leaf)]
        untyped = []
        if multipart and not document.release.startswith(("2", "3.0")):
            untyped = _untyped(schemas, own, stated)
        # Documents often leave plain text untyped too, so only a media type proves it is a file.
        found += untyped if any(stated) else []
        upload = _upload(leaves, found) if found or not untyped else Upload.IF_NAMED
        files += found
        styled = encoding.keys() & {"style", "explode", "allowReserved"}
        fields[name] = Field(
            style_of(encoding, "query", name) if styled else None,
            tuple(filter(None, map(str.strip, stated))),
            upload,
            any("array" in part.get("type", ()) for part in own),
            _part_headers(document, name, encoding, notes) if multipart else {},
        )
    # Change the schemas only after the loop, since several fields may share one.
    for schema in files:
        _as_base64(schema)
    return fields


def _upload(leaves: list[Schema], files: list[Any]) -> Upload:
    if not files:
        return Upload.NEVER
    others = (leaf for leaf in leaves if all(leaf is not file for file in files))
    is_text = any("string" in leaf.get("type", ()) for leaf in others)
    return Upload.IF_NAMED if is_text else Upload.ALWAYS


def _is_file(schema: Schema) -> bool:
    if "binary" in (schema.get("format"), schema.get("contentEncoding")):
        return True
    media = schema.get("contentMediaType")
    return bool(media) and "contentEncoding" not in schema and not _is_text(str(media))


def _untyped(schemas: list[Any], own: list[Schema], media_types: list[str]) -> list[Any]:
    """From 3.1 on, a part whose schema has no type may be a file."""
    if any(map(_is_text, media_types)):
        return []
    leaves = [*schemas, *(part.get("items") for part in own)]
    return [leaf for leaf in leaves if isinstance(leaf, dict) and leaf.keys() <= _ANNOTATIONS]


def _is_text(media_type: str) -> bool:
    return is_json(media_type) or essence(media_type) == "text/plain"


def _as_base64(schema: dict[str, Any]) -> dict[str, Any]:
    # These keywords describe the bytes, not their base64.
    for keyword in ("format", "minLength", "maxLength", "pattern"):
        schema.pop(keyword, None)
    words = str(schema.get("description", "")).removesuffix(FILE_WORDS).strip()
    schema.setdefault("type", "string")
    schema |= {"contentEncoding": "base64", "description": f"{words}\n\n{FILE_WORDS}".lstrip()}
    return schema


def _part_headers(
    document: Document, name: str, encoding: Node, notes: list[str]
) -> dict[str, str]:
    headers = {}
    for header, listed in document.part(encoding, "headers").items():
        node = document.followed(listed)
        if header.lower() in ("content-type", "content-disposition"):
            continue
        value = default_of(document, node, or_only_value=True)
        if value is not None and HEADER_NAME.fullmatch(header):
            headers[header] = value
        else:
            notes.append(
                f"the header {header} of the part {name!r} has no default, and is not sent"
            )
    return headers


def _filenames(fields: Mapping[str, Field]) -> dict[str, Any]:
    properties = {}
    for name, each in fields.items():
        if each.upload is not Upload.NEVER:
            schema: dict[str, Any] = {"type": "string"}
            if each.is_array:
                schema = {"anyOf": [schema, {"type": "array", "items": schema}]}
            if each.upload is Upload.IF_NAMED:
                schema["description"] = "With a name, the field is a file in base64. Without, text."
            properties[name] = schema
    words = "The name of each file in the body, such as report.pdf, by its field."
    schema = {"type": "object", "description": words, "properties": properties}
    return {FILENAMES: schema | {"additionalProperties": False}} if properties else {}
