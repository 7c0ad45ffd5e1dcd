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
_IGNORE_PREBUILT: dict[str, Any] = {"_use_prebuilt": False}


def rewritten(
    part: Any, change: Callable[[Core], Any], skip: Callable[[Core], bool] = lambda _: False
) -> Any:
    """Applies `change` to each schema in `part`, innermost first, and copies only what changes.

    Schemas for which `skip` returns true are skipped, along with everything inside them.
    """
    if type(part) in (list, tuple):
        items = [rewritten(item, change, skip) for item in part]
        return part if _same(items, part) else type(part)(items)
    if not isinstance(part, dict):
        return part
    is_schema = isinstance(part.get("type"), str)
    if is_schema and skip(part):
        return part
    copy = {
        key: held if is_schema and key in _DATA else rewritten(held, change, skip)
        for key, held in part.items()
    }
    result = part if _same(copy.values(), part.values()) else copy
    return change(result) if is_schema else result


def validator_of(schema: Any) -> SchemaValidator:
    with contextlib.suppress(TypeError):
        return SchemaValidator(schema, **_IGNORE_PREBUILT)
    return SchemaValidator(schema)


def serializer_of(schema: Any) -> SchemaSerializer:
    with contextlib.suppress(TypeError):
        return SchemaSerializer(schema, **_IGNORE_PREBUILT)
    return SchemaSerializer(rewritten(schema, _with_virtual_class))


def _with_virtual_class(schema: Core) -> Core:
    """Swaps a model's class for a virtual base class, which has no prebuilt serializer.

    This is for releases of pydantic that lack the option in `_IGNORE_PREBUILT`.
    """
    if schema["type"] not in ("model", "dataclass"):
        return schema
    virtual = ABCMeta(schema["cls"].__name__, (), {})
    virtual.register(schema["cls"])
    return schema | {"cls": virtual}


def _same(these: Any, those: Any) -> bool:
    return all(this is that for this, that in zip(these, those, strict=True))
