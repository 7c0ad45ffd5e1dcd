"""Validation against JSON Schema, with errors that say what to send instead."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any
from urllib.parse import unquote

import jsonschema_rs
from jsonschema_rs import ValidationError, ValidationErrorKind

from skillway.contracts.json_text import dumps, has_more_values

Schema = Mapping[str, Any]

_MOST_PROBLEMS = 10
_MOST_VALUES_EXPLAINED = 200
_MOST_CHARACTERS = 600
_COMPOSING = ("$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas")
_FORMAT_EXAMPLES = {"date": "2026-01-05", "date-time": "2026-01-05T15:00:00+08:00"}


@dataclass(frozen=True, slots=True)
class Problem:
    path: str
    reason: str

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}" if self.path else self.reason


class Validator:
    """A compiled schema. It fetches nothing, and its messages never repeat a value."""

    def __init__(self, schema: Schema, *, check_formats: bool) -> None:
        self._compiled = jsonschema_rs.validator_for(
            dict(schema), offline=True, mask="the value", validate_formats=check_formats
        )

    def problems(self, value: Any) -> list[Problem]:
        if self._compiled.is_valid(value):
            return []
        found = (problem for error in self._errors(value) for problem in _explain(error))
        return list(islice(found, _MOST_PROBLEMS))

    def every_error(self, value: Any) -> Iterator[ValidationError]:
        return self._compiled.iter_errors(value)

    def _errors(self, value: Any) -> Iterator[ValidationError]:
        # All errors are built before the first is returned, which takes seconds for a large value.
        if not has_more_values(value, _MOST_VALUES_EXPLAINED):
            yield from self.every_error(value)
            return
        try:
            self._compiled.validate(value)
        except ValidationError as first:
            yield first


def closed(schema: Schema) -> Schema:
    """An input schema as it is enforced: its top level refuses fields that it does not declare."""
    root = resolve(schema["$ref"], schema) if "$ref" in schema else schema
    if any("additionalProperties" in s or "unevaluatedProperties" in s for s in (schema, root)):
        return schema
    if any(keyword in schema for keyword in _COMPOSING):
        # `additionalProperties` sees only its own level, so the branches' fields are named there.
        branches = list(applying(schema, schema))
        if any(branch.get("additionalProperties", False) is not False for branch in branches):
            return schema
        schema = dict(schema)
        for keyword in ("properties", "patternProperties"):
            declared = {name: True for branch in branches for name in branch.get(keyword, ())}
            if declared:
                schema[keyword] = declared | dict(schema.get(keyword, {}))
    return {"properties": {}, **schema, "additionalProperties": False}


def resolve(reference: str, root: Schema) -> Schema:
    """The schema that a local `$ref` points at, or an empty one."""
    if not reference.startswith("#"):
        return {}
    pointer = unquote(reference[1:])
    if pointer and not pointer.startswith("/"):
        return next((node for node in objects_in(root) if node.get("$anchor") == pointer), {})
    target: Any = root
    try:
        for part in pointer.split("/")[1:]:
            step = part.replace("~1", "/").replace("~0", "~")
            target = target[int(step)] if isinstance(target, list) else target[step]
    except (LookupError, TypeError, ValueError):
        return {}
    return target if isinstance(target, Mapping) else {}


def applying(schema: Any, root: Schema) -> Iterator[Schema]:
    """The schema, and each one that may apply to the same value through `$ref` or a branch."""
    seen: set[int] = set()
    waiting = [schema]
    while waiting:
        node = waiting.pop()
        if not isinstance(node, Mapping) or not node or id(node) in seen:
            continue
        seen.add(id(node))
        yield node
        if "$ref" in node:
            waiting.append(resolve(node["$ref"], root))
        for keyword in ("allOf", "anyOf", "oneOf"):
            waiting.extend(node.get(keyword, ()))
        waiting.extend(node.get(keyword) for keyword in ("if", "then", "else"))
        waiting.extend(node.get("dependentSchemas", {}).values())


def objects_in(document: Any) -> Iterator[Schema]:
    """Every JSON object in a document, at any depth."""
    waiting = [document]
    while waiting:
        node = waiting.pop()
        if isinstance(node, Mapping):
            yield node
            waiting.extend(node.values())
        elif isinstance(node, list):
            waiting.extend(node)


def _explain(error: ValidationError) -> list[Problem]:
    kind = error.kind
    reason = error.message
    if isinstance(kind, ValidationErrorKind.AnyOf | ValidationErrorKind.OneOfNotValid):
        # For `X | None`, what is wrong with the value as an X helps more than "matches neither".
        near = [branch for branch in kind.context if not _wrong_type(branch, error)]
        if len(near) == 1:
            return [problem for cause in near[0] for problem in _explain(cause)]
        causes = (str(_explain(branch[0])[0]) for branch in near or kind.context if branch)
        reason = f"fits none of the allowed forms ({'; '.join(dict.fromkeys(causes))})"
    elif isinstance(kind, ValidationErrorKind.Enum):
        reason = f"must be one of {dumps(kind.options)}"
    elif isinstance(kind, ValidationErrorKind.Format) and kind.format in _FORMAT_EXAMPLES:
        reason = f'must be a {kind.format}, written like "{_FORMAT_EXAMPLES[kind.format]}"'
    elif isinstance(kind, ValidationErrorKind.AdditionalProperties):
        reason = f"leave out {', '.join(map(dumps, kind.unexpected[:10]))}: no such field"
    return [Problem(path_text(error.instance_path)[:_MOST_CHARACTERS], reason[:_MOST_CHARACTERS])]


def _wrong_type(branch: Sequence[ValidationError], parent: ValidationError) -> bool:
    return any(
        isinstance(cause.kind, ValidationErrorKind.Type)
        and cause.instance_path == parent.instance_path
        for cause in branch
    )


def path_text(steps: Sequence[str | int]) -> str:
    spelled = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return "".join(spelled).removeprefix(".")
