"""Writes arguments into an HTTP request, so that each stays a value. No I/O."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

from aiohttp import MultipartWriter

from skillway.contracts import json_text
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.skill_services.adapters.environment import HEADER_VALUE
from skillway.skill_services.adapters.openapi.credentials import Place
from skillway.skill_services.adapters.openapi.operation import (
    BODY,
    PLACEHOLDER,
    Body,
    Encoding,
    Operation,
    Parameter,
)

_LONGEST_SEGMENT = 1024
_SEPARATORS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}


@dataclass(frozen=True)
class Request:
    method: str
    # The path and query, already encoded.
    target: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    body: bytes | MultipartWriter | None


class Paths:
    """The document's paths for one method. `/users/{id}` must not turn into `/users/export`."""

    def __init__(self, templates: Sequence[str]) -> None:
        self._patterns = [(_fixed_length(template), _pattern(template)) for template in templates]

    def belongs_to_another(self, path: str, template: str) -> bool:
        own = _fixed_length(template)
        return any(length > own and pattern.fullmatch(path) for length, pattern in self._patterns)


def build_request(
    operation: Operation,
    arguments: Mapping[str, Any],
    credentials: Mapping[Place, str],
    reserved: set[Place],
    paths: Paths,
) -> Request:
    """`reserved` is where credentials may go, whether or not this request has one there."""
    headers = {"accept": "application/json, */*;q=0.5"}
    query, cookies = [], []
    taken = {name for _, name in reserved} | {each.name for each in operation.parameters}
    for parameter in operation.parameters:
        if (value := arguments.get(parameter.argument)) is None:
            continue
        value = json_text.dumps(value) if parameter.style == "json" else value
        if parameter.location == "query":
            query += _query(parameter, value, taken)
        elif parameter.location == "cookie":
            cookies.append(f"{parameter.name}={_escaped(_simple(parameter, value))}")
        elif parameter.location == "header":
            headers[parameter.name.lower()] = _header(parameter, value)
    headers |= {name: value for (where, name), value in credentials.items() if where == "header"}
    query += [
        _pair(name, value) for (where, name), value in credentials.items() if where == "query"
    ]
    cookies += [f"{n}={value}" for (where, n), value in credentials.items() if where == "cookie"]
    if cookies:
        headers["cookie"] = "; ".join(filter(None, [headers.get("cookie"), *cookies]))
    body = None
    if operation.body and BODY in arguments:
        headers["content-type"], body = _body(operation.body, arguments[BODY])
    target = _path(operation, arguments, paths) + ("?" + "&".join(query) if query else "")
    return Request(operation.method, target, headers, body)


def _path(operation: Operation, arguments: Mapping[str, Any], paths: Paths) -> str:
    parameters = {each.name: each for each in operation.parameters if each.location == "path"}
    pieces = PLACEHOLDER.split(operation.path)
    pieces[::2] = [quote(fixed, safe="/%:@!$&'()*+,;=") for fixed in pieces[::2]]
    pieces[1::2] = [_segment(parameters[name], arguments) for name in pieces[1::2]]
    path = "".join(pieces)
    if parameters and paths.belongs_to_another(unquote(path), operation.path):
        names = " or ".join(each.argument for each in parameters.values())
        raise _wrong(names, "that value would make this the path of another operation")
    return path


def _segment(parameter: Parameter, arguments: Mapping[str, Any]) -> str:
    text = _simple(parameter, arguments[parameter.argument])
    if len(text) > _LONGEST_SEGMENT:
        raise _wrong(parameter.argument, f"it is over the limit of {_LONGEST_SEGMENT} characters")
    # Many servers and proxies decode %2F before they route, some twice, so escaping is not enough.
    parts = re.split(r"[/\\]", unquote(text))
    if len(parts) > 1 and not parameter.allows_slash:
        raise _wrong(parameter.argument, "it is part of a path, so it cannot hold / or \\")
    if any(part.partition(";")[0] in ("", ".", "..") for part in parts):
        raise _wrong(parameter.argument, 'it is part of a path, so it cannot be empty, "." or ".."')
    return ",".join(map(_escaped, _items(parameter, arguments[parameter.argument])))


def _header(parameter: Parameter, value: Any) -> str:
    if not HEADER_VALUE.fullmatch(text := _simple(parameter, value)):
        raise _wrong(parameter.argument, "it is a header, so it must be one line of ASCII text")
    return text


def _query(parameter: Parameter, value: Any, taken: set[str]) -> list[str]:
    name = parameter.name
    if parameter.style == "deepObject":
        return list(_bracketed(name, value))
    if parameter.explode and isinstance(value, list):
        return [_pair(name, item) for item in value]
    if parameter.explode and isinstance(value, dict):
        # Its keys become parameters of their own.
        if clashes := sorted(value.keys() & (taken - {name})):
            raise _wrong(parameter.argument, f"it cannot have the field {clashes[0]!r}")
        return [pair for key, child in value.items() for pair in _repeated(key, child)]
    separator = _SEPARATORS.get(parameter.style, ",")
    items = _items(parameter, value)
    return [f"{_escaped(name)}={separator.join(map(_escaped, items))}"] if items else []


def _body(body: Body, value: Any) -> tuple[str, bytes | MultipartWriter]:
    if body.encoding is Encoding.JSON:
        media_type = "application/json" if "*" in body.media_type else body.media_type
        return media_type, json_text.dumps(value).encode()
    if body.encoding is Encoding.TEXT:
        media_type = body.media_type.partition(";")[0].replace("*", "plain")
        return f"{media_type}; charset=utf-8", value.encode()
    if not isinstance(value, dict):
        raise _wrong(BODY, "it is a form, so it must be an object")
    if body.encoding is Encoding.FORM:
        pairs = (pair for name, child in value.items() for pair in _repeated(name, child))
        return body.media_type, "&".join(pairs).encode()
    form = MultipartWriter("form-data")
    for name, child in value.items():
        if not HEADER_VALUE.fullmatch(name):
            raise _wrong(BODY, "the names of its fields must be plain ASCII")
        for item in child if isinstance(child, list) else [child] * (child is not None):
            part = form.append_json(item) if isinstance(item, dict) else form.append(_text(item))
            part.set_content_disposition("form-data", name=name)
    return form.content_type, form


def _repeated(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return (_pair(name, item) for item in value)
    return _bracketed(name, value)


def _bracketed(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", child)
    elif value is not None:
        yield _pair(name, value)


def _items(parameter: Parameter, value: Any) -> list[str]:
    if isinstance(value, dict) and parameter.explode:
        return [f"{key}={_text(child)}" for key, child in value.items()]
    if isinstance(value, dict):
        return [_text(part) for pair in value.items() for part in pair]
    return [_text(item) for item in (value if isinstance(value, list) else [value])]


def _simple(parameter: Parameter, value: Any) -> str:
    return ",".join(_items(parameter, value))


def _pair(name: str, value: Any) -> str:
    return f"{_escaped(name)}={_escaped(_text(value))}"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json_text.dumps(value)


def _escaped(text: str) -> str:
    return quote(text, safe="")


def _fixed_length(template: str) -> int:
    return len(PLACEHOLDER.sub("", template))


def _pattern(template: str) -> re.Pattern[str]:
    return re.compile("[^/]+".join(map(re.escape, PLACEHOLDER.split(template)[::2])))


def _wrong(argument: str, reason: str) -> Refusal:
    return Refusal(Code.INVALID_ARGUMENTS, Stage.VALIDATE, f"Wrong {argument}: {reason}.")
