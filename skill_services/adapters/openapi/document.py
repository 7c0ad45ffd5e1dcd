"""An OpenAPI or Swagger document, and the references within it and to the files beside it.

When a file is read, each of its references is respelled relative to the document's folder, as
`shared/pet.yaml#/Pet`, or as `#/...` if it leads into the main file. So a reference means the same
wherever it is copied, and a contract does not depend on where the folder lies.
"""

import os
import posixpath
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from skillway.contracts.errors import SkillwayError
from skillway.skill_services.adapters.openapi.files import read_file

Node = Mapping[str, Any]

_LONGEST_CHAIN = 32


class Unmappable(Exception):
    """Why one operation cannot be a skill."""


# What reading a part of a document raises when that part has the wrong shape.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


class Document:
    """An OpenAPI document. `root` is the main file, and others are read when first needed."""

    def __init__(self, path: Path) -> None:
        if path.parts[:1] in (("http:",), ("https:",)):
            raise SkillwayError(
                "--openapi takes a file, since a version never changes. Download it."
            )
        root = read_file(path)
        says = root if isinstance(root, dict) else {}
        self.release = str(says.get("openapi") or says.get("swagger"))
        self.is_swagger = "openapi" not in says and self.release in ("2", "2.0")
        if not self.is_swagger and not self.release.startswith("3."):
            raise SkillwayError(
                f"{path} is not an OpenAPI document: it lacks `openapi: 3.x` or `swagger: '2.0'`."
            )
        if not isinstance(root.get("paths"), dict):
            raise SkillwayError(f"{path} has no `paths`, and so no operation to serve.")
        self.root: Node = root
        self._main = path.resolve()
        self._files: dict[str, Any] = {"": self._with_rooted_references(root, "")}

    def target_of(self, reference: str, hops: int = 0) -> Any:
        if hops > _LONGEST_CHAIN:
            raise Unmappable("its references go round in a circle")
        name, _, pointer = reference.partition("#")
        node = self._file(name)
        try:
            if pointer and not pointer.startswith("/"):
                return [each for each in _mappings(node) if each.get("$anchor") == pointer].pop()
            for part in unquote(pointer).split("/")[1:]:
                step = part.replace("~1", "/").replace("~0", "~")
                if isinstance(node, dict) and step not in node and "$ref" in node:
                    node = self.target_of(node["$ref"], hops + 1)
                node = node[int(step)] if isinstance(node, list) else node[step]
        except (LookupError, TypeError, ValueError):
            raise Unmappable(f"{reference!r} points at nothing") from None
        if node is None:
            raise Unmappable(f"{reference!r} points at nothing")
        return node

    def followed(self, node: Any) -> Any:
        """The node that a reference leads to, or the node itself if it is no reference."""
        for _ in range(_LONGEST_CHAIN):
            if not (isinstance(node, Mapping) and isinstance(node.get("$ref"), str)):
                return node
            beside = {key: value for key, value in node.items() if key != "$ref"}
            target = self.target_of(node["$ref"])
            node = {**target, **beside} if isinstance(target, Mapping) else target
        raise Unmappable("its references go round in a circle")

    def part(self, node: Node, key: str) -> Any:
        """The mapping or list under the key, with any reference followed. Empty if absent."""
        return self.followed(node.get(key)) or {}

    def text(self, node: Node, key: str) -> str:
        return str(self.followed(node.get(key)) or "")

    def _file(self, name: str) -> Any:
        if name not in self._files:
            folder = self._main.parent
            if _is_url(name):
                raise Unmappable(f"{name!r} is a URL. Download it, and refer to the file")
            # Resolving first keeps a symbolic link from leading out of the folder.
            path = Path(os.path.realpath(folder / unquote(name)))
            spelled = Path(os.path.normpath(folder / unquote(name)))
            if spelled.is_relative_to(folder) and not path.is_relative_to(folder):
                raise Unmappable(
                    f"{name!r} is a symbolic link that leads outside the document's folder. "
                    "Copy the file inside"
                )
            if not path.is_relative_to(folder):
                raise Unmappable(f"{name!r} is outside the document's folder. Move it inside")
            if not os.path.isfile(path):  # noqa: PTH113 (Path's raises for a name too long)
                raise Unmappable(f"it refers to {name!r}, and there is no such file in {folder}")
            if not _may_be_read(path.relative_to(folder)):
                what = "is" if path == spelled else "is a symbolic link to"
                raise Unmappable(
                    f"{name!r} {what} a file that is not read. Use a .json, .yaml, .yml or .md "
                    "file, with no dot at the start of its name or its folders' names"
                )
            try:
                self._files[name] = self._with_rooted_references(read_file(path), name)
            except SkillwayError as error:
                raise Unmappable(str(error)) from None
        return self._files[name]

    def _with_rooted_references(self, data: Any, own_name: str) -> Any:
        for node in _mappings(data):
            if isinstance(reference := node.get("$ref"), str) and not _is_url(reference):
                name, _, pointer = reference.partition("#")
                if name:
                    beside = posixpath.join(posixpath.dirname(own_name), quote(unquote(name)))
                    name = posixpath.normpath(beside)
                name = name or own_name
                node["$ref"] = f"{'' if name == quote(self._main.name) else name}#{pointer}"
        return data


def unknown_keys(node: Node, known: set[str]) -> str:
    """The keys that are neither known nor `x-` extensions, as text for the log."""
    return ", ".join(f"`{key}`" for key in node if key not in known and not key.startswith("x-"))


def _may_be_read(path: Path) -> bool:
    """A file's text may be published in a contract, so files such as `.env` are kept out."""
    is_hidden = any(part.startswith(".") for part in path.parts)
    return path.suffix.lower() in (".json", ".yaml", ".yml", ".md") and not is_hidden


def _is_url(reference: str) -> bool:
    return reference.startswith("//") or bool(urlsplit(reference.partition("/")[0]).scheme)


def _mappings(data: Any) -> Iterator[dict[str, Any]]:
    """Every mapping in the data, once, however many YAML aliases lead to it."""
    seen: set[int] = set()
    waiting = [data]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict | list) and id(node) not in seen:
            seen.add(id(node))
            waiting += node.values() if isinstance(node, dict) else node
            if isinstance(node, dict):
                yield node
