"""Keeps pydantic from taking exponential time over a recursive union, such as a filter tree.

pydantic validates a value against every member of a plain union, and descends into a member's
children even when its `op` is already wrong. So each level of a tree multiplies the work. This
module rewrites such a union to first pick the one member whose required and literal fields the
value has. If several members remain, all are tried, but only for a bounded time. The published JSON
Schema does not change.
"""

import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_core import core_schema

from skillway.authoring.core_schemas import Core, rewritten, validator_of
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.schemas import objects_in

# The prefix of the tags added here, so that they can be removed from the paths in errors.
TAG = "skillway:"

# The whole union, for a value that selects no single member.
_ANY_MEMBER = f"{TAG}any"
_TOO_AMBIGUOUS = (
    "Wrong arguments: reading them passes the limit on that work, because a deep value fits "
    "several members of a union. Send a flatter value. The skill's owners can give each member a "
    "Literal field of its own."
)
_SECONDS = 0.25
_SECONDS_A_CHARACTER = 5e-6
_NEVER_OBJECTS = {"none", "bool", "int", "float", "str", "list", "tuple", "literal"}
_AROUND_FIELDS = {"model", "dataclass", "function-after"}
_AROUND_TYPES = {"default", "function-before", "function-after", "function-wrap"}

_Core = Mapping[str, Any]
# pydantic passes a discriminator only the value, so the deadline goes in a context variable.
_deadline: ContextVar[float] = ContextVar("deadline")


@dataclass(frozen=True, slots=True)
class _Field:
    # The field's name and its alias.
    keys: tuple[str, ...]
    required: bool
    literals: tuple[str, ...]

    def rules_out(self, value: dict[str, Any]) -> bool:
        given = [value[key] for key in self.keys if key in value]
        if not given:
            return self.required
        wrong = self.literals and not any(each in self.literals for each in given)
        # A field with a default may be read from its other key, and is valid if that is absent.
        return bool(wrong) and (self.required or self.keys[-1] in value)


def json_validator(model: type[BaseModel], core: _Core) -> Callable[[str], Any]:
    """`model.model_validate_json` in bounded time. `core` is its schema, or a changed copy."""
    definitions = {part["ref"]: part for part in core.get("definitions", ())}
    rewriter = _Rewriter(definitions)
    schema = rewritten(core, rewriter.change) if rewriter.recursive else core
    if schema is model.__pydantic_core_schema__:
        return model.model_validate_json
    validator = validator_of(schema)

    def validate(text: str) -> Any:
        token = _deadline.set(time.thread_time() + _SECONDS + _SECONDS_A_CHARACTER * len(text))
        try:
            return validator.validate_json(text)
        finally:
            _deadline.reset(token)

    return validate


class _Rewriter:
    def __init__(self, definitions: dict[str, _Core]) -> None:
        self._definitions = definitions
        # Find the definitions that lead to a cycle of references.
        references = {name: _references(part) for name, part in definitions.items()}
        self.recursive = set(references)
        while ends := {name for name in self.recursive if not references[name] & self.recursive}:
            self.recursive -= ends

    def change(self, part: Core) -> Any:
        if part["type"] != "union":
            return part
        members = [choice[0] if isinstance(choice, tuple) else choice for choice in part["choices"]]
        if sum(bool(_references(member) & self.recursive) for member in members) < 2:
            return part
        return self._selecting(dict(part), members)

    def _selecting(self, union: dict[str, Any], members: list[Any]) -> Any:
        fields = {
            f"{TAG}{index}": self._fields(member)
            for index, member in enumerate(members)
            if member["type"] not in _NEVER_OBJECTS
        }

        def select(value: Any) -> str:
            if time.thread_time() > _deadline.get():
                raise Refusal(Code.INVALID_ARGUMENTS, Stage.VALIDATE, _TOO_AMBIGUOUS)
            if not isinstance(value, dict):
                return _ANY_MEMBER
            left = [tag for tag, own in fields.items() if not any(f.rules_out(value) for f in own)]
            return left[0] if len(left) == 1 else _ANY_MEMBER

        reference = union.pop("ref", None)
        choices = {f"{TAG}{index}": member for index, member in enumerate(members)}
        return core_schema.tagged_union_schema(
            {**choices, _ANY_MEMBER: union}, select, ref=reference
        )

    def _fields(self, member: _Core) -> list[_Field]:
        """The member's fields, or none if it may accept anything, as a `before` validator may."""
        member = self._resolved(member)
        while member["type"] in _AROUND_FIELDS and not member.get("custom_init"):
            member = self._resolved(member["schema"])
        if member["type"] == "dataclass-args":
            fields = {field["name"]: field for field in member["fields"]}
        else:
            fields = member["fields"] if member["type"] in ("model-fields", "typed-dict") else {}
        return [
            self._field(name, field, member.get("total", True))
            for name, field in fields.items()
            if isinstance(field.get("validation_alias", name), str) and field.get("init", True)
        ]

    def _field(self, name: str, field: _Core, total: bool) -> _Field:
        # The default and the validators wrap the field's type, outermost first.
        layers = [field["schema"]]
        while layers[-1]["type"] in _AROUND_TYPES and "schema" in layers[-1]:
            layers.append(layers[-1]["schema"])
        *around, inner = layers
        unaltered = all(
            layer["type"] in ("default", "function-after") and "on_error" not in layer
            for layer in around
        )
        expected = inner["expected"] if unaltered and inner["type"] == "literal" else ()
        literals = tuple(expected) if all(isinstance(each, str) for each in expected) else ()
        has_default = any(layer["type"] == "default" for layer in around)
        required = field.get("required", total) and not has_default
        return _Field((name, field.get("validation_alias", name)), required, literals)

    def _resolved(self, schema: _Core) -> _Core:
        is_reference = schema["type"] == "definition-ref"
        return self._definitions.get(schema["schema_ref"], schema) if is_reference else schema


def _references(schema: _Core) -> set[str]:
    found = (part.get("schema_ref") for part in objects_in(schema))
    return {name for name in found if isinstance(name, str)}
