"""Writes a call's arguments as the content of a request. No I/O."""

import base64
import mimetypes
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from aiohttp import BytesPayload, MultipartWriter

from skillway.contracts import json_text
from skillway.skill_services.adapters.environment import HEADER_VALUE
from skillway.skill_services.adapters.openapi.bodies import (
    BODY,
    CONTENT_TYPE,
    FILENAMES,
    Body,
    Encoding,
    Field,
    Upload,
)
from skillway.skill_services.adapters.openapi.media_types import OCTETS, essence, is_json
from skillway.skill_services.adapters.openapi.styles import (
    WrongValue,
    check_commas,
    escaped,
    items_of,
    pairs,
    repeated,
    text_of,
)

_FILENAME = re.compile(r'[^\x00-\x1f\x7f/\\"]{1,255}')
_TEXT = "text/plain; charset=utf-8"
_JSON = "application/json"
# Use Python's built-in table, so that a request does not depend on the host's files.
_KNOWN_TYPES = mimetypes.MimeTypes()


def write_body(body: Body, arguments: Mapping[str, Any]) -> tuple[str, bytes | MultipartWriter]:
    """The media type and the content."""
    value = arguments[BODY]
    if body.encoding is Encoding.JSON:
        return _JSON if "*" in body.media_type else body.media_type, json_text.dumps(value).encode()
    if body.encoding is Encoding.TEXT:
        return f"{essence(body.media_type).replace('*', 'plain')}; charset=utf-8", value.encode()
    if body.encoding is Encoding.MARKUP:
        return OCTETS if "*" in body.media_type else body.media_type, value.encode()
    if body.encoding is Encoding.BINARY:
        chosen = arguments.get(CONTENT_TYPE) if CONTENT_TYPE in body.arguments else None
        if not (media_type := chosen or body.media_type):
            raise WrongValue(f"it is a file, so give its {CONTENT_TYPE} too")
        return media_type, _decoded(value, "it")
    if not isinstance(value, dict):
        raise WrongValue("it is a form, so it must be an object")
    given = {name: child for name, child in value.items() if child is not None}
    if body.encoding is Encoding.FORM:
        found = (p for n, child in given.items() for p in _pairs(body.fields.get(n), n, child))
        return body.media_type, "&".join(f"{escaped(k)}={text}" for k, text in found).encode()
    form = MultipartWriter(essence(body.media_type).partition("/")[2].replace("*", "mixed"))
    filenames = arguments.get(FILENAMES, {}) if FILENAMES in body.arguments else {}
    for name, child in given.items():
        for part in _parts(body.fields.get(name, Field()), name, child, filenames.get(name)):
            form.append_payload(part)
    return form.content_type, form


def _pairs(field: Field | None, name: str, value: Any) -> list[tuple[str, str]]:
    if field is None:
        return [(key, escaped(text)) for key, text in repeated(name, value)]
    if field.style:
        return pairs(field.style, name, value, field.style.escaped)
    return [(name, escaped(text)) for _, text in _texts(field, value)]


def _texts(field: Field, value: Any) -> Iterator[tuple[str, str]]:
    """The media type and text of each value that a field without a style is sent as."""
    stated = next((media for media in field.media_types if "*" not in media), None)
    if stated and is_json(stated):
        # A string is taken to be the JSON text itself.
        yield stated, text_of(value)
        return
    for item in items_of(value) if isinstance(value, list) else [value]:
        if isinstance(item, dict | list):
            yield _JSON, text_of(item)
        else:
            yield stated or _TEXT, text_of(item)


def _parts(field: Field, name: str, value: Any, filenames: Any) -> Iterator[BytesPayload]:
    items = value if isinstance(value, list) else [value]
    is_upload = field.upload is Upload.ALWAYS or (field.upload is Upload.IF_NAMED and filenames)
    if is_upload and all(isinstance(item, str) for item in items):
        names = [filenames] if isinstance(filenames, str) else filenames or [name] * len(items)
        if len(names) != len(items):
            raise WrongValue(f"{FILENAMES} must have one name for each file of {name!r}")
        for item, filename in zip(items, names, strict=True):
            if not _FILENAME.fullmatch(filename) or filename in (".", ".."):
                raise WrongValue(f'the filename of {name!r} must be one line, with no slash or "')
            content = _decoded(item, f"its field {name!r}")
            yield _part(field, name, _type_of_file(field, filename), content, filename=filename)
    elif field.style:
        if not field.style.explode:
            check_commas(field.style, value)
        for key, text in pairs(field.style, name, value, str):
            yield _part(field, key, _TEXT, text.encode())
    else:
        for media_type, text in _texts(field, value):
            yield _part(field, name, media_type, text.encode())


def _part(field: Field, name: str, media_type: str, content: bytes, **more: str) -> BytesPayload:
    if not HEADER_VALUE.fullmatch(name):
        raise WrongValue("the names of its fields must be plain ASCII")
    part = BytesPayload(content, content_type=media_type, headers=dict(field.headers))
    # RFC 7578 sends names as plain UTF-8, and few servers would undo percent-encoding here.
    part.set_content_disposition("form-data", False, "utf-8", name=name, **more)
    return part


def _type_of_file(field: Field, filename: str) -> str:
    guessed = _KNOWN_TYPES.guess_type(filename)[0] or OCTETS
    if any(fnmatchcase(guessed, essence(media)) for media in field.media_types):
        return guessed
    return next((media for media in field.media_types if "*" not in media), guessed)


def _decoded(text: str, what: str) -> bytes:
    """Only standard, padded base64. A lenient reading would turn plain text into garbage."""
    bare = text.replace("\r", "").replace("\n", "")
    with suppress(ValueError):
        content = base64.b64decode(bare, validate=True)
        if base64.b64encode(content).decode() == bare:
            return content
    raise WrongValue(
        f"{what} is a file, so send its content in base64 (the standard alphabet, with = padding), "
        "not as plain text, a path or a URL"
    )
