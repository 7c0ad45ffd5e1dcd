"""Builds an HTTP request in which no argument can alter the request's structure. No I/O."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

from aiohttp import MultipartWriter

from skillway.contracts import json_text
from skillway.skill_services.adapters.environment import HEADER_VALUE
from skillway.skill_services.adapters.openapi.bodies import BODY
from skillway.skill_services.adapters.openapi.content import write_body
from skillway.skill_services.adapters.openapi.credentials import Place
from skillway.skill_services.adapters.openapi.operation import Operation
from skillway.skill_services.adapters.openapi.parameters import Parameter
from skillway.skill_services.adapters.openapi.paths import PLACEHOLDER, Paths
from skillway.skill_services.adapters.openapi.styles import (
    WrongValue,
    check_commas,
    escaped,
    expanded,
    pairs,
)

_LONGEST_SEGMENT = 1024
# RFC 6265 allows visible ASCII, except these four.
_COOKIE_VALUE = re.compile(r'(?:(?![",;\\])[!-~])*')


@dataclass(frozen=True)
class Request:
    method: str
    # The path and query, already encoded.
    target: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    body: bytes | MultipartWriter | None


def build_request(
    operation: Operation,
    arguments: Mapping[str, Any],
    credentials: Mapping[Place, str],
    reserved: set[Place],
    paths: Paths,
) -> Request:
    """`reserved` has every place where a credential may go, even if this request sends none."""
    headers = {"accept": "application/json, */*;q=0.5", **operation.default_headers}
    listed: dict[str, list[str]] = {"query": [], "cookie": []}
    segments = {}
    taken = {name for _, name in reserved} | {each.name for each in operation.parameters}
    taken |= operation.template.query_names
    for parameter in operation.parameters:
        value = arguments.get(parameter.argument)
        if value is None and not parameter.required:
            continue
        value = json_text.dumps(value) if parameter.is_json else value
        with _blaming(parameter.argument):
            if value is None:
                raise WrongValue("it is required, so it cannot be null")
            if parameter.location == "path":
                segments[parameter.name] = _segment(parameter, value, operation.template.path)
            elif parameter.location == "header":
                headers[parameter.name.lower()] = _header(parameter, value)
            else:
                listed[parameter.location] += _pairs(parameter, value, taken)
    query = [_filled(piece, segments) for piece in operation.template.query] + listed["query"]
    headers |= {name: value for (where, name), value in credentials.items() if where == "header"}
    query += [f"{escaped(n)}={escaped(v)}" for (at, n), v in credentials.items() if at == "query"]
    cookies = listed["cookie"]
    cookies += [f"{n}={value}" for (where, n), value in credentials.items() if where == "cookie"]
    if cookies:
        headers["cookie"] = "; ".join(filter(None, [headers.get("cookie"), *cookies]))
    body = None
    if operation.body and BODY in arguments:
        with _blaming(BODY):
            headers["content-type"], body = write_body(operation.body, arguments)
    target = _path(operation, segments, paths) + ("?" + "&".join(query) if query else "")
    return Request(operation.method, target, headers, body)


@contextmanager
def _blaming(argument: str) -> Iterator[None]:
    try:
        yield
    except WrongValue as error:
        raise error.refusal(argument) from None


def _path(operation: Operation, segments: Mapping[str, str], paths: Paths) -> str:
    path = _filled(operation.template.path, segments)
    if segments and paths.belongs_to_another(unquote(path), operation.template.path):
        names = (each.argument for each in operation.parameters if each.location == "path")
        wrong = WrongValue("that value would make this the path of another operation")
        raise wrong.refusal(" or ".join(names))
    return path


def _filled(template: str, segments: Mapping[str, str]) -> str:
    pieces = PLACEHOLDER.split(template)
    pieces[::2] = [quote(fixed, safe="/%:@!$&'()*+,;=") for fixed in pieces[::2]]
    pieces[1::2] = [segments[name] for name in pieces[1::2]]
    return "".join(pieces)


def _segment(parameter: Parameter, value: Any, path: str) -> str:
    # The placeholder may instead be in the query, where any text is safe once it is escaped.
    if f"{{{parameter.name}}}" in path:
        text = expanded(parameter.style, parameter.name, value, str)
        if len(text) > _LONGEST_SEGMENT:
            raise WrongValue(f"it is over the limit of {_LONGEST_SEGMENT} characters")
        # Many servers and proxies decode %2F before they route, so escaping is not enough.
        parts = re.split(r"[/\\]", unquote(text))
        if len(parts) > 1 and not parameter.allows_slash:
            raise WrongValue("it is part of a path, so it cannot hold / or \\")
        if parameter.style.name == "matrix":
            parts[0] = parts[0].removeprefix(";")
        if any(part.partition(";")[0] in ("", ".", "..") for part in parts):
            raise WrongValue('it is part of a path, so it cannot be empty, "." or ".."')
    return expanded(parameter.style, parameter.name, value, escaped)


def _header(parameter: Parameter, value: Any) -> str:
    check_commas(parameter.style, value)
    text = expanded(parameter.style, parameter.name, value, str)
    if not HEADER_VALUE.fullmatch(text.replace("\t", " ")):
        raise WrongValue("it is a header, so it must be one line of ASCII text")
    return text


def _pairs(parameter: Parameter, value: Any, taken: set[str]) -> list[str]:
    style = parameter.style
    # An exploded object's keys become parameters of their own.
    spreads = style.explode and style.name != "deepObject" and isinstance(value, dict)
    if spreads and (clashes := sorted(value.keys() & (taken - {parameter.name}))):
        raise WrongValue(f"it cannot have the field {clashes[0]!r}")
    escape = _cookie_value if parameter.location == "cookie" else style.escaped
    found = pairs(style, parameter.name, value, escape)
    # The API never sees a spread object's own name, so an empty one is not missing.
    if parameter.required and not found and not spreads:
        raise WrongValue("it is required, so it cannot be empty")
    # A cookie's own name is already a token, and servers do not decode it.
    as_is = parameter.name if parameter.location == "cookie" else None
    return [f"{name if name == as_is else escaped(name)}={text}" for name, text in found]


def _cookie_value(text: str) -> str:
    """Many servers do not decode cookies, so a value is escaped only if it has to be."""
    return text if _COOKIE_VALUE.fullmatch(text) else escaped(text)
