"""Compiles a schema, with a replacement for each keyword whose cost could run away."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import jsonschema_rs
import msgspec

from skillway.contracts import json_text
from skillway.contracts.formats import wider_formats, wider_pattern
from skillway.contracts.patterns import Pattern, backtracks
from skillway.contracts.subschemas import Schema, subschemas
from skillway.contracts.work import current_work

PATTERN = "skillway:pattern"
UNIQUE_ITEMS = "skillway:uniqueItems"
ALTERNATIVES = "skillway:alternatives"

_MANY_ALTERNATIVES = 32
_ANNOTATIONS = {"title", "description", "deprecated", "$comment"}
_WHOLE_FLOAT = re.compile(rb"\.0\b|e\+?\d+[,\]}]")
_with_whole_floats_as_integers = msgspec.json.Decoder(
    float_hook=lambda text: int(number) if (number := float(text)).is_integer() else number
).decode


class _Pattern:
    """Replaces `pattern` for a regular expression that needs backtracking."""

    def __init__(self, parent_schema: Any, value: str, schema_path: Any) -> None:
        self._pattern = Pattern(value)

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not self._pattern.matches(instance, current_work.get()):
            raise ValueError


class _UniqueItems:
    """Replaces `uniqueItems`, for which jsonschema-rs takes quadratic time on 64-bit ids."""

    def __init__(self, parent_schema: Any, value: Any, schema_path: Any) -> None:
        pass

    def validate(self, instance: Any) -> None:
        if isinstance(instance, list) and len(instance) > 1 and _distinct(instance) < len(instance):
            raise ValueError


class _Alternatives:
    """Counts the comparisons of a long `anyOf`, `oneOf`, or `enum` of objects and arrays."""

    def __init__(self, parent_schema: Any, value: int, schema_path: Any) -> None:
        self._count = value

    def validate(self, instance: Any) -> None:
        if not current_work.get().try_alternatives(self._count):
            raise ValueError


_KEYWORDS: dict[str, Any] = {
    PATTERN: _Pattern,
    UNIQUE_ITEMS: _UniqueItems,
    ALTERNATIVES: _Alternatives,
}


class BoundedSchema:
    """A schema compiled with the replacement keywords.

    If `counts_work` is true, its validators must run inside `work.counted()`.
    """

    def __init__(self, schema: Schema, *, check_formats: bool) -> None:
        self.document: dict[str, Any] = json_text.loads(json_text.dumps(dict(schema)))
        parts: list[Any] = subschemas(self.document)
        references = " ".join(str(part["$ref"]) for part in parts if "$ref" in part)
        # Draft 4 has no `const`, and merging would break a `$ref` that points into a union.
        may_merge = "draft-04" not in str(schema.get("$schema")) and "Of/" not in references
        for part in parts:
            if may_merge:
                _merge_constants(part)
            _replace_keywords(part)
        names = {name for part in parts for name in part.get("patternProperties", ())}
        self._name_patterns = [Pattern(name) for name in sorted(names) if backtracks(name)]
        used = {name: kind for name, kind in _KEYWORDS.items() if any(name in p for p in parts)}
        self.counts_work = bool(self._name_patterns) or PATTERN in used or ALTERNATIVES in used
        self._options: dict[str, Any] = {
            "offline": True,
            "mask": "the value",
            "validate_formats": check_formats,
            "formats": wider_formats(str(schema.get("$schema"))) if check_formats else None,
            "keywords": used or None,
            "pattern_options": None if self._name_patterns else jsonschema_rs.RegexOptions(),
        }
        try:
            self._compiled = jsonschema_rs.validator_for(self.document, **self._options)
        except ValueError:
            # A backtracking pattern was not replaced, since only a `$ref` by URI leads to it.
            self._options["pattern_options"] = None
            self._compiled = jsonschema_rs.validator_for(self.document, **self._options)
        self.is_valid: Callable[[Any], bool] = (
            self._is_valid_by_names if self._name_patterns else self._compiled.is_valid
        )

    def _is_valid_by_names(self, value: Any) -> bool:
        return self._names_can_be_matched(value) and self._compiled.is_valid(value)

    def accepts_text(self, text: str) -> bool:
        if self.counts_work or self._options["keywords"]:
            return False
        try:
            return self._compiled_for_text.is_valid(text)
        except ValueError:
            return False

    def compile_parts(self) -> jsonschema_rs.ValidatorMap:
        return jsonschema_rs.validator_map_for(self.document, **self._options)

    def compile_alone(self, keywords: Mapping[str, Any]) -> jsonschema_rs.Validator:
        """A validator for some keywords of one part, which refer to no other part."""
        draft = {"$schema": self.document["$schema"]} if "$schema" in self.document else {}
        return jsonschema_rs.validator_for({**draft, **keywords}, **self._options)

    @cached_property
    def _compiled_for_text(self) -> jsonschema_rs.JsonTextValidator:
        return jsonschema_rs.JsonTextValidator(self.document, **self._options)

    def _names_can_be_matched(self, value: Any) -> bool:
        """Tries each field name within the budget, as `patternProperties` cannot be replaced."""
        work = current_work.get()
        waiting = [value]
        while waiting and not work.exceeded:
            part = waiting.pop()
            if isinstance(part, list):
                waiting += part
            elif isinstance(part, dict):
                waiting += part.values()
                for name in part:
                    for pattern in self._name_patterns:
                        if not work.exceeded:
                            pattern.matches(name, work)
        work.names_undecided = bool(work.exceeded)
        return not work.exceeded


def _merge_constants(part: dict[str, Any]) -> None:
    """A union of named strings becomes an `enum`, which is looked up rather than searched."""
    for keyword in ("anyOf", "oneOf"):
        branches = part.get(keyword)
        if not isinstance(branches, list) or "enum" in part:
            continue
        options = [
            branch["const"]
            for branch in branches
            if isinstance(branch, dict)
            and branch.keys() - _ANNOTATIONS - {"type"} == {"const"}
            and branch.get("type", "string") == "string"
            and isinstance(branch["const"], str)
        ]
        if len(set(options)) == len(branches) >= _MANY_ALTERNATIVES:
            part["enum"] = options
            del part[keyword]


def _replace_keywords(part: dict[str, Any]) -> None:
    if isinstance(part.get("pattern"), str) and backtracks(part["pattern"]):
        part[PATTERN] = wider_pattern(part.pop("pattern"))
    if part.get("uniqueItems") is True:
        part[UNIQUE_ITEMS] = part.pop("uniqueItems")
    lists = {keyword: held for keyword, held in part.items() if isinstance(held, list)}
    count = len(lists.get("anyOf", ())) + len(lists.get("oneOf", ()))
    count += sum(isinstance(option, dict | list) for option in lists.get("enum", ()))
    if count >= _MANY_ALTERNATIVES:
        part[ALTERNATIVES] = count


def _distinct(items: list[Any]) -> int:
    if set(map(type, items)) == {str}:
        return len(set(items))
    text = json_text.encode(items)
    if _WHOLE_FLOAT.search(text):
        # JSON Schema calls 1.0 and 1 equal.
        items = _with_whole_floats_as_integers(text)
    return len(set(map(json_text.canonical, items)))
