"""Writes what a skill returns as JSON, through its return type."""

import base64
import contextlib
import dataclasses
import json
import math
from collections import deque
from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import (
    PydanticSerializationError,
    PydanticSerializationUnexpectedValue,
    core_schema,
    to_json,
)

from skillway.authoring.core_schemas import Core, rewritten, serializer_of
from skillway.authoring.json_schemas import SchemaGenerator

_SEQUENCES = (list, tuple, set, frozenset, deque)
_BASE64_TEXT = core_schema.str_schema(
    metadata={"pydantic_js_functions": [lambda *_: {"type": "string", "format": "base64"}]}
)


class ResultWriter:
    """A return type's JSON Schema, and its values as JSON text."""

    def __init__(self, hint: Any) -> None:
        if get_origin(hint) is Iterator:
            hint = list[get_args(hint) or Any]  # type: ignore[misc]
        self._adapter: TypeAdapter[Any] = TypeAdapter(hint)
        # This raises for a model that is not fully defined, and builds one that was deferred.
        self.schema = self._adapter.json_schema(
            mode="serialization", schema_generator=SchemaGenerator
        )
        self._serializer = self._adapter.serializer
        core = rewritten(self._adapter.core_schema, _with_base64, _has_own_serializer)
        if core is not self._adapter.core_schema:
            self._serializer = serializer_of(core)
            self.schema = SchemaGenerator().generate(core, mode="serialization")

    def write(self, value: Any) -> str:
        """The value as JSON. NaN and infinity are kept, so the output check can report them."""
        value = collected(value)
        try:
            text = self._serializer.to_json(value, by_alias=True, warnings="error")
        except PydanticSerializationError:
            # Convert a dict to the declared model, which drops the fields that the model lacks.
            with contextlib.suppress(ValidationError):
                value = self._adapter.validate_python(value, from_attributes=True)
            text = self._leniently(value)
        if b"null" in text:
            # pydantic may have written NaN as null, depending on each model's own config.
            plain = self._serializer.to_python(value, by_alias=True, warnings=False)
            if _may_hold_nan(plain):
                return json.dumps(_restored(json.loads(text), plain), separators=(",", ":"))
        return text.decode()

    def _leniently(self, value: Any) -> bytes:
        # Write a value of the wrong type as it is, so that the output check can name the field.
        with contextlib.suppress(PydanticSerializationError):
            return self._serializer.to_json(value, by_alias=True, warnings=False)
        return self._serializer.to_json(_without_binary(value), by_alias=True, warnings=False)


def collected(value: Any) -> Any:
    """Drains an iterator into a list. This runs the author's code, and works only once."""
    return list(value) if isinstance(value, Iterator) else value


def _has_own_serializer(schema: Core) -> bool:
    own = schema.get("serialization", {}).get("type")
    return own == "function-plain" or "ser_json_bytes" in schema.get("config", ())


def _with_base64(schema: Core) -> Core:
    if schema["type"] != "bytes" or "serialization" in schema:
        return schema
    as_text = core_schema.plain_serializer_function_ser_schema(_base64, return_schema=_BASE64_TEXT)
    return schema | {"serialization": as_text}


def _base64(value: Any) -> str:
    if not isinstance(value, bytes | bytearray | memoryview):
        # In a union, this error makes pydantic try the next member.
        raise PydanticSerializationUnexpectedValue("Expected bytes")
    return base64.b64encode(value).decode()


def _without_binary(value: Any) -> Any:
    """Converts bytes that no type declares: to text if they are UTF-8, and otherwise to base64."""
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return _base64(value)
    if isinstance(value, dict):
        return {key: _without_binary(held) for key, held in value.items()}
    if isinstance(value, _SEQUENCES):
        return [_without_binary(item) for item in value]
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return _without_binary(TypeAdapter(Any).dump_python(value, by_alias=True))
    return value


def _may_hold_nan(plain: Any) -> bool:
    """Searches serialized text, which is many times quicker than walking the value in Python."""
    text = to_json(plain, bytes_mode="hex", serialize_unknown=True)
    return b"NaN" in text or b"Infinity" in text


def _restored(written: Any, plain: Any) -> Any:
    """The JSON value, with each null that stands for NaN or infinity put back."""
    if written is None and isinstance(plain, float) and not math.isfinite(plain):
        return plain
    if isinstance(written, dict) and isinstance(plain, dict) and len(written) == len(plain):
        return dict(zip(written, map(_restored, written.values(), plain.values()), strict=True))
    if isinstance(written, list) and isinstance(plain, _SEQUENCES) and len(written) == len(plain):
        return list(map(_restored, written, plain))
    return written
