"""Validation against JSON Schema in bounded time, with errors that say what to send instead.

jsonschema-rs decides whether a value is valid. It caches its result at each `$ref`, so the verdict
takes linear time, apart from the few keywords that `keywords.py` replaces. Its errors are not used:
their number is exponential in the depth of a recursive union, and each copies its part of the
value. Instead, `faults.py` finds what is wrong, and `problems.py` words it.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from skillway.contracts.faults import Fault, FaultFinder
from skillway.contracts.keywords import BoundedSchema
from skillway.contracts.problems import MOST_PROBLEMS, Problem, explained, path_text
from skillway.contracts.shapes import Shape
from skillway.contracts.subschemas import Schema, applying, objects_in, resolve
from skillway.contracts.work import counted

__all__ = [
    "Problem", "Schema", "Validator", "applying", "closed", "objects_in", "path_text", "resolve",
]  # fmt: skip

_COMPOSING = ("$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas")


class Validator:
    """A compiled schema. It fetches nothing, and its messages never repeat a value."""

    def __init__(self, schema: Schema, *, check_formats: bool) -> None:
        self._schema = BoundedSchema(schema, check_formats=check_formats)

    def is_valid(self, value: Any) -> bool:
        """Quicker than `problems` for a value that is wrong."""
        if not self._schema.counts_work:
            return self._schema.is_valid(value)
        with counted() as work:
            return self._schema.is_valid(value) and not work.exceeded

    def problems(self, value: Any) -> list[Problem]:
        """Empty if the value is valid. A value that is too much work to check is invalid."""
        if not self._schema.counts_work and self._schema.is_valid(value):
            return []
        faults = self._faults(value, MOST_PROBLEMS)
        return explained(faults) if faults else []

    def faults(self, value: Any, most: int) -> list[Fault]:
        """What is wrong with the value. The search of an array or object ends at `most` faults."""
        if not self._schema.counts_work and self._schema.is_valid(value):
            return []
        return self._faults(value, most)

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(self._schema.document)

    def test_of(self, part: Any) -> Callable[[Any], bool]:
        """A validity predicate for one of `shape`'s schemas. Call it inside `counted()`."""
        return self._finder.test(part)

    def accepts_text(self, text: str) -> bool:
        """True if the JSON text is surely valid. It builds no Python values."""
        return self._schema.accepts_text(text)

    def _faults(self, value: Any, most: int) -> list[Fault]:
        with counted() as work:
            if self._schema.counts_work and self._schema.is_valid(value) and not work.exceeded:
                return []
            return self._finder.faults(value, most, work)

    @cached_property
    def _finder(self) -> FaultFinder:
        return FaultFinder(self._schema)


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
