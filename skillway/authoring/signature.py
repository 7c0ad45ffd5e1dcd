"""Reads a function's parameters, return type and docstring as a contract's parts."""

import contextlib
import inspect
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any, get_args, get_type_hints

import docstring_parser
import msgspec
from pydantic import (
    ConfigDict,
    Field,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticSerializationError

from skillway.authoring.context import Context
from skillway.authoring.unions import TAG, json_validator
from skillway.contracts import json_text
from skillway.contracts.errors import Code, ContractError, Refusal, Stage
from skillway.contracts.schemas import objects_in

# pydantic reads a JSON number through a float, even for a Decimal. A string keeps its digits.
_quoting_long_fractions = msgspec.json.Decoder(
    float_hook=lambda text: float(text) if Decimal(repr(float(text))) == Decimal(text) else text
).decode


class _WithoutTitles(GenerateJsonSchema):
    """Titles repeat the field names, and a model pays for every token."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        if inspect.isasyncgenfunction(function):
            raise ContractError(
                f"{function.__name__}: a skill returns its result; it cannot yield."
            )
        try:
            self._read(function, get_type_hints(function, include_extras=True))
        except (NameError, PydanticUserError) as error:
            raise ContractError(
                f"{function.__name__}: a type hint cannot become JSON Schema. Use plain types, "
                f"dataclasses or pydantic models. ({str(error).splitlines()[0]})"
            ) from None

    def keywords(self, arguments_json: str, context: Context) -> dict[str, Any]:
        if self._takes_decimals:
            arguments_json = json_text.dumps(_quoting_long_fractions(arguments_json))
        try:
            parsed = self._validate(arguments_json)
        except ValidationError as error:
            errors = error.errors(include_url=False, include_context=False, include_input=False)
            problems = (
                f"{_path(each['loc'])}: {each['msg']}".removeprefix(": ") for each in errors[:10]
            )
            message = f"Wrong arguments: {'; '.join(problems)}."
            raise Refusal(Code.INVALID_ARGUMENTS, Stage.VALIDATE, message) from None
        keywords = {name: getattr(parsed, slot) for slot, name in self._parameter_of.items()}
        return keywords | dict.fromkeys(self._context_parameters, context)

    def render(self, value: Any) -> str:
        try:
            return self._returned.dump_json(value, by_alias=True, warnings="error").decode()
        except PydanticSerializationError:
            # A dict in the place of a model must lose the fields that the model leaves out.
            with contextlib.suppress(ValidationError):
                value = self._returned.validate_python(value, from_attributes=True)
        # A value of the wrong type is written as it is: checking the output then names the field.
        return self._returned.dump_json(value, by_alias=True, warnings=False).decode()

    def _read(self, function: Callable[..., Any], hints: dict[str, Any]) -> None:
        text = inspect.getdoc(function) or ""
        docstring = docstring_parser.parse(text)
        notes = {parameter.arg_name: parameter.description for parameter in docstring.params}
        self.description = (docstring.description or "").strip() if notes else text
        self._context_parameters: list[str] = []
        # Fields get neutral names, so that a parameter may be called `json`, `copy` or `schema`.
        self._parameter_of: dict[str, str] = {}
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise ContractError(
                    f"{function.__name__}: '{parameter}' must be a named parameter."
                )
            hint = hints.get(name, Context if name == "context" else Any)
            if hint is Context or Context in get_args(hint):
                self._context_parameters.append(name)
                continue
            slot = f"skillway_{len(fields)}"
            self._parameter_of[slot] = name
            if notes.get(name):
                hint = Annotated[hint, Field(description=notes[name])]
            fields[slot] = hint, ... if parameter.default is parameter.empty else parameter.default
        # A dataclass or TypedDict among the parameters inherits this, and keeps its own names.
        config = ConfigDict(extra="forbid", alias_generator=lambda f: self._parameter_of.get(f, f))
        self._arguments = create_model("Arguments", __config__=config, **fields)
        self._validate = json_validator(self._arguments)
        core = objects_in(self._arguments.__pydantic_core_schema__)
        self._takes_decimals = any(part.get("type") == "decimal" for part in core)
        self.input_schema = self._arguments.model_json_schema(schema_generator=_WithoutTitles)
        del self.input_schema["title"]
        self._returned: TypeAdapter[Any] = TypeAdapter(hints.get("return", Any))
        self.output_schema = (
            self._returned.json_schema(mode="serialization", schema_generator=_WithoutTitles)
            or None
        )


def _path(location: tuple[int | str, ...]) -> str:
    return ".".join(step for step in map(str, location) if not step.startswith(TAG))
