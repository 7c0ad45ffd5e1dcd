"""Reads a function's parameters, return type and docstring as a contract's parts."""

import contextlib
from collections.abc import Iterator
from decimal import Decimal
from inspect import Parameter
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import SchemaError

from skillway.authoring.callables import Function
from skillway.authoring.context import Context
from skillway.authoring.docstrings import read_docstring
from skillway.authoring.json_forms import NoJsonFormError, reading_json
from skillway.authoring.json_schemas import SchemaGenerator
from skillway.authoring.results import ResultWriter
from skillway.authoring.unions import TAG, json_validator
from skillway.contracts import json_text
from skillway.contracts.errors import Code, ContractError, Refusal, Stage
from skillway.contracts.gc_pause import collector_paused
from skillway.contracts.schemas import objects_in

_LARGE_TEXT = 20_000
_NO_PAUSE = contextlib.nullcontext()
# pydantic reads a JSON number through a float, even for a Decimal, but keeps a string's digits.
_quoting_long_fractions = msgspec.json.Decoder(
    float_hook=lambda text: float(text) if Decimal(repr(float(text))) == Decimal(text) else text
).decode


class Signature:
    """Derives a function's description and schemas, and converts JSON to its arguments."""

    def __init__(self, function: Function) -> None:
        self._name = function.name
        descriptions = read_docstring(function.docstring)
        self.description = descriptions.skill
        self._positional = [p.name for p in function.parameters if p.kind is p.POSITIONAL_ONLY]
        self._context_parameters: list[str] = []
        # Fields get neutral names, so that a parameter may be called `json`, `copy` or `schema`.
        self._parameter_of: dict[str, str] = {}
        fields: dict[str, Any] = {}
        for parameter in function.parameters:
            name = parameter.name
            with self._explaining(f"the type of '{name}'"):
                hint = function.hint(name, Context if name == "context" else Any)
            if _is_context(hint):
                self._context_parameters.append(name)
                continue
            slot = f"skillway_{len(fields)}"
            self._parameter_of[slot] = name
            if note := descriptions.parameters.get(name) or _annotated_text(hint):
                hint = Annotated[hint, Field(description=note)]
            fields[slot] = hint, ... if parameter.default is Parameter.empty else parameter.default
        try:
            with self._explaining("a parameter's type"):
                self._read_fields(fields)
        except ContractError:
            # pydantic does not say which field failed, so try each field alone.
            for slot, field in fields.items():
                with self._explaining(f"the type of '{self._parameter_of[slot]}'"):
                    self._read_fields({slot: field})
            raise
        with self._explaining("its return type"):
            self.result = ResultWriter(function.hint("return", Any))

    def arguments(self, arguments_json: str, context: Context) -> tuple[list[Any], dict[str, Any]]:
        """The positional and the keyword arguments of one call."""
        if self._takes_decimals:
            arguments_json = json_text.dumps(_quoting_long_fractions(arguments_json))
        try:
            with collector_paused() if len(arguments_json) > _LARGE_TEXT else _NO_PAUSE:
                parsed = vars(self._validate(arguments_json))
        except ValidationError as error:
            errors = error.errors(include_url=False, include_context=False, include_input=False)
            problems = (
                f"{_path(each['loc'])}: {each['msg']}".removeprefix(": ") for each in errors[:10]
            )
            message = f"Wrong arguments: {'; '.join(problems)}."
            raise Refusal(Code.INVALID_ARGUMENTS, Stage.VALIDATE, message) from None
        keywords = {name: parsed[slot] for slot, name in self._parameter_of.items()}
        keywords |= dict.fromkeys(self._context_parameters, context)
        return [keywords.pop(name) for name in self._positional], keywords

    def _read_fields(self, fields: dict[str, Any]) -> None:
        # Nested dataclasses and TypedDicts inherit this config, so unknown names map to themselves.
        config = ConfigDict(extra="forbid", alias_generator=lambda f: self._parameter_of.get(f, f))
        model: type[BaseModel] = create_model("Arguments", __config__=config, **fields)
        self.input_schema = model.model_json_schema(schema_generator=SchemaGenerator)
        if self.input_schema.pop("title", None) is None:
            raise NoJsonFormError("Self means nothing here, so name the class")
        core = model.__pydantic_core_schema__
        self._validate = json_validator(model, reading_json(core))
        self._takes_decimals = any(part.get("type") == "decimal" for part in objects_in(core))

    @contextlib.contextmanager
    def _explaining(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            message = f"{self._name}: {what} cannot become JSON Schema: {_cause(error)}."
            raise ContractError(message) from None


def _cause(error: Exception) -> str:
    code = getattr(error, "code", None)
    if isinstance(error, NameError):
        return f"{error.name} is not defined, so import or define it before the skill"
    if code == "class-not-fully-defined":
        return "it refers to a class that is not defined, so define that before the skill"
    if code == "typed-dict-version":
        return "before Python 3.12, import TypedDict from typing_extensions"
    if code in ("schema-for-unknown-type", "invalid-for-json-schema"):
        return "use plain types, dataclasses or pydantic models"
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[-1 if isinstance(error, SchemaError) else 0].strip(" .").removeprefix("error: ")


def _is_context(hint: Any) -> bool:
    origin = get_origin(hint)
    if origin in (Annotated, Union, UnionType):
        return any(map(_is_context, get_args(hint)))
    return hint is Context or origin is Context


def _annotated_text(hint: Any) -> str | None:
    """The text of `Annotated[int, "text"]` or of its `Doc("text")`, unless a `Field` has one."""
    if get_origin(hint) in (Union, UnionType):
        members = [member for member in get_args(hint) if member is not NoneType]
        return _annotated_text(members[0]) if len(members) == 1 else None
    marks = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    if any(isinstance(mark, FieldInfo) and mark.description for mark in marks):
        return None
    texts = (getattr(mark, "documentation", mark) for mark in reversed(marks))
    return next((text for text in texts if isinstance(text, str)), None)


def _path(location: tuple[int | str, ...]) -> str:
    return ".".join(step for step in map(str, location) if not step.startswith(TAG))
