"""Changes a copy of a pydantic core schema, since an author's own models must stay as they are."""

import contextlib
from abc import ABCMeta
from collections.abc import Callable
from typing import Any

from pydantic_core import SchemaSerializer, SchemaValidator

Core = dict[str, Any]

# The values under these keys are data, even if they look like schemas.
_DATA = {"default", "metadata", "expected", "members", "config", "custom_error_context"}
# Without this option, pydantic reuses each model's prebuilt validator and ignores our changes.
_AFRESH: dict[str, Any] = {"_use_prebuilt": False}


def rewritten(
    part: Any, change: Callable[[Core], Any], leave: Callable[[Core], bool] = lambda _: False
) -> Any:
    """Applies `change` to each schema in `part`, innermost first, and copies only what changes.

    Schemas for which `leave` returns true are skipped, along with everything inside them.
    """
    if type(part) in (list, tuple):
        items = [rewritten(item, change, leave) for item in part]
        return part if _same(items, part) else type(part)(items)
    if not isinstance(part, dict):
        return part
    is_schema = isinstance(part.get("type"), str)
    if is_schema and leave(part):
        return part
    copy = {
        key: held if is_schema and key in _DATA else rewritten(held, change, leave)
        for key, held in part.items()
    }
    result = part if _same(copy.values(), part.values()) else copy
    return change(result) if is_schema else result


def validator_of(schema: Any) -> SchemaValidator:
    with contextlib.suppress(TypeError):
        return SchemaValidator(schema, **_AFRESH)
    return SchemaValidator(schema)


def serializer_of(schema: Any) -> SchemaSerializer:
    with contextlib.suppress(TypeError):
        return SchemaSerializer(schema, **_AFRESH)
    return SchemaSerializer(rewritten(schema, _with_stand_in))


def _with_stand_in(schema: Core) -> Core:
    """Swaps a model's class for a virtual base class, which has no prebuilt serializer.

    This is for releases of pydantic that lack the option in `_AFRESH`.
    """
    if schema["type"] not in ("model", "dataclass"):
        return schema
    stand_in = ABCMeta(schema["cls"].__name__, (), {})
    stand_in.register(schema["cls"])
    return schema | {"cls": stand_in}


def _same(these: Any, those: Any) -> bool:
    return all(this is that for this, that in zip(these, those, strict=True))
