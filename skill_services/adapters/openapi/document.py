"""Reads an OpenAPI 3.0 or 3.1 document, and follows the references inside it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import unquote

import msgspec
import yaml
from yarl import URL

from skillway.contracts.errors import SkillwayError

Node = Mapping[str, Any]

_LONGEST_CHAIN = 32


class Unmappable(Exception):
    """Why one operation cannot be a skill."""


class _Loader(yaml.CSafeLoader):
    """OpenAPI's YAML is JSON's data: `NO`, `on`, `12:30` and dates are text, and so is any key."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        return {str(key.value): self.construct_object(value, deep) for key, value in node.value}


for _kind, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]*)?([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(f"({_pattern})$"), None)


def read_document(path: Path) -> Node:
    if path.parts[:1] in (("http:",), ("https:",)):
        raise SkillwayError("--openapi takes a file, since a version never changes. Download it.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        is_json = path.suffix.lower() == ".json"
        document = msgspec.json.decode(text) if is_json else yaml.load(text, _Loader)
    except OSError as error:
        raise SkillwayError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SkillwayError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (msgspec.DecodeError, yaml.YAMLError, RecursionError) as error:
        problem = " ".join(str(error).split())
        raise SkillwayError(f"{path} is not valid JSON or YAML: {problem}") from None
    if isinstance(document, dict) and "swagger" in document:
        raise SkillwayError(f"{path} is Swagger 2.0. Convert it to OpenAPI 3.0 or 3.1 first.")
    if not isinstance(document, dict) or not str(document.get("openapi")).startswith("3."):
        raise SkillwayError(f"{path} is not an OpenAPI document: it lacks `openapi: 3.x`.")
    if not isinstance(document.get("paths"), dict):
        raise SkillwayError(f"{path} has no `paths`, and so no operation to serve.")
    return document


def target_of(reference: str, document: Node) -> Any:
    if not reference.startswith("#/"):
        raise Unmappable(f"{reference!r} is outside the document. Bundle it into one file")
    node: Any = document
    try:
        for part in unquote(reference).split("/")[1:]:
            step = part.replace("~1", "/").replace("~0", "~")
            node = node[int(step)] if isinstance(node, list) else node[step]
    except (LookupError, TypeError, ValueError):
        raise Unmappable(f"{reference!r} points at nothing") from None
    return node


def followed(node: Node, document: Node) -> Node:
    """The object itself, if this is a reference to one."""
    for _ in range(_LONGEST_CHAIN):
        if "$ref" not in node:
            return node
        beside = {key: value for key, value in node.items() if key != "$ref"}
        node = {**target_of(node["$ref"], document), **beside}
    raise Unmappable("its references go round in a circle")


def server_of(node: Node) -> str | None:
    """The first server that a document, path or operation names."""
    for server in node.get("servers") or ():
        url = str(server["url"])
        for name, variable in (server.get("variables") or {}).items():
            url = url.replace(f"{{{name}}}", str(variable["default"]))
        return url.rstrip("/")
    return None


def base_of(document: Node, chosen: str | None) -> URL:
    try:
        url = URL(chosen or server_of(document) or "")
    except (ValueError, LookupError, TypeError, AttributeError):
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        whose = "--base-url is not" if chosen else "The document's `servers` do not give"
        raise SkillwayError(f"{whose} a full URL. Pass one, as in --base-url https://HOST/v1.")
    if url.user or url.password or url.query_string or url.fragment:
        raise SkillwayError(
            "The base URL must end with its path, and hold no password. "
            "Credentials come from the environment."
        )
    return url
