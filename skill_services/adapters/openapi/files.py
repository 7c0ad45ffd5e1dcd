"""Reads one JSON or YAML file of a document as JSON's data."""

import re
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import yaml

from skillway.contracts.errors import SkillwayError
from skillway.contracts.odd_spaces import odd_space_hint

# YAML takes such a space for a letter. As indentation, after a colon or at the end of a word, it
# often leaves a valid file that says something else.
_ODD_END = re.compile(r"^(?:[\w$-]+:|-|)(?:[^\S\x00-\x7f]|\u200b)|(?:[^\S\x00-\x7f]|\u200b)$")
_PROSE = {"description", "summary", "title", "example", "value"}


class _OddSpace(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


class _Loader(yaml.CSafeLoader):
    """OpenAPI's YAML is JSON's data: `NO`, `on`, `12:30` and dates are text, and so is any key."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        for key, value in node.value:
            _check_spaces(key)
            if isinstance(value, yaml.SequenceNode):
                for item in value.value:
                    _check_spaces(item)
            elif str(key.value) not in _PROSE:
                _check_spaces(value)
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
        # Earlier ones may be harmless, such as those in a description.
        rest = "\n" * found.line + "\n".join(text.splitlines()[found.line :])
        hint = odd_space_hint(rest.encode())
        raise SkillwayError(f"{path} has a space that YAML reads as a letter.{hint}") from None
    except (msgspec.DecodeError, yaml.YAMLError, RecursionError) as error:
        problem = " ".join(str(error).split()).rstrip(".")
        hint = odd_space_hint(text.encode())
        raise SkillwayError(f"{path} is not valid JSON or YAML: {problem}.{hint}") from None


def _check_spaces(node: yaml.Node) -> None:
    unquoted = isinstance(node, yaml.ScalarNode) and not node.style
    if unquoted and not node.value.isascii() and _ODD_END.search(node.value):
        raise _OddSpace(node.start_mark.line)
