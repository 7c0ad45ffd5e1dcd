"""Gives fields their real names back, where a model was shown others."""

from typing import Any

from skillway.contracts.shapes import Shape


def with_real_names(value: Any, shape: Shape, real_names: dict[str, str]) -> Any:
    """Only where the schema declares the field, so the keys of a free-form map stay as they are."""
    if not shape.branches:
        return value
    if isinstance(value, list):
        return [with_real_names(item, shape.item(n), real_names) for n, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    renamed = {}
    for name, field in value.items():
        real = real_names.get(name, name)
        # With both spellings there are two readings, and validation refuses the alias.
        if real not in shape.declared or real in value:
            real = name
        nested = isinstance(field, dict | list)
        renamed[real] = with_real_names(field, shape.field(real), real_names) if nested else field
    return renamed
