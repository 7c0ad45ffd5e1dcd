"""Restores the real names of fields that a model was shown under an alias."""

from typing import Any

from skillway.contracts.shapes import Shape


def restore_names(holder: Any, shape: Shape, real_names: dict[str, str]) -> bool:
    """In an object or array, in place. Returns whether any name changed.

    Only where the schema declares the field, so the keys of a free-form map stay as they are.
    """
    changed = False
    if type(holder) is list:
        *leading, rest = shape.items
        for index, item in enumerate(holder):
            if item and type(item) in (dict, list):
                place = leading[index] if index < len(leading) else rest
                if place.branches and restore_names(item, place, real_names):
                    changed = True
        return changed
    declared = shape.declared
    # Pop and reinsert every field, renamed or not, to keep their order.
    for name in list(holder):
        field, real = holder.pop(name), real_names.get(name)
        # If both names are present, keep the alias, which validation then refuses.
        if real is not None and real in declared and real not in holder:
            name, changed = real, True
        holder[name] = field
        if field and type(field) in (dict, list):
            place = shape.field(name)
            if place.branches and restore_names(field, place, real_names):
                changed = True
    return changed
