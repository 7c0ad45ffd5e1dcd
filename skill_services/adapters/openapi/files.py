"""Reads one JSON or YAML file of a document into JSON values."""

import re
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import yaml

from skillway.contracts.errors import SkillwayError
from skillway.contracts.odd_spaces import odd_space_hint

# YAML reads a Unicode space as a letter. As indentation, after a colon or at the end of a word,
# such a space often leaves a valid file with another meaning.
_ODD = r"(?:[^\S\x00-\x7f]|\u200b)"
_MISREAD = re.compile(rf"^(?:[\w$-]+:|-|){_ODD}|^\S+{_ODD}$")
# Only these keys' values are checked. Others may be prose, where such a space does no harm.
_EXACT = {"$ref", "name", "in", "required", "type", "format", "style", "explode", "schema", "items"}
_EXACT |= {"operationId", "url", "scheme", "nullable", "readOnly", "openapi", "swagger", "enum"}


class _OddSpace(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


class _Loader(yaml.CSafeLoader):
    """Reads YAML as JSON values: `NO`, `on`, `12:30`, dates and all keys stay strings."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        for key, value in node.value:
            _check_spaces(key)
            if str(key.value) in _EXACT:
                for item in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    _check_spaces(item)
        return {str(key.value): self.construct_object(value, deep) for key, value in node.value}


for _kind, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]*)?([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(f"({_pattern})$"), None)


def read_file(path: Path) -> Any:
    """The file's data, or its text if it is Markdown, as a long description may be."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SkillwayError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SkillwayError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    suffix = path.suffix.lower()
    if suffix == ".md":
        return text
    try:
        return msgspec.json.decode(text) if suffix == ".json" else yaml.load(text, _Loader)
    except _OddSpace as found:
        hint = _hint(text, found.line, found.line)
        raise SkillwayError(f"{path} has a space that YAML reads as a letter.{hint}") from None
    except (msgspec.DecodeError, yaml.YAMLError, RecursionError) as error:
        problem = " ".join(str(error).split()).rstrip(".")
        # YAML often notices only on the next line.
        line = mark.line if (mark := getattr(error, "problem_mark", None)) else 0
        hint = _hint(text, line - 1, line) or odd_space_hint(text.encode())
        raise SkillwayError(f"{path} is not valid JSON or YAML: {problem}.{hint}") from None


def _hint(text: str, first: int, last: int) -> str:
    """A hint about these lines only, since others may have a harmless space in their prose."""
    lines = (line if first <= n <= last else "" for n, line in enumerate(text.split("\n")))
    return odd_space_hint("\n".join(lines).encode())


def _check_spaces(node: yaml.Node) -> None:
    unquoted = isinstance(node, yaml.ScalarNode) and not node.style
    if unquoted and not node.value.isascii() and _MISREAD.search(node.value):
        raise _OddSpace(node.start_mark.line)
