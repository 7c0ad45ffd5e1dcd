"""The rules by which model providers refuse a tool's schema, written apart from the product."""

import re

import jsonschema_rs

_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_MAPS = ("properties", "$defs", "definitions", "patternProperties")
_SINGLE = ("items", "additionalProperties", "not", "if", "then", "else", "contains")


def refusals(schema):
    found = [
        f"{key} at the top" for key in ("oneOf", "anyOf", "allOf", "enum", "not") if key in schema
    ]
    if schema.get("type") != "object" or not isinstance(schema.get("properties"), dict):
        found.append("the top is no object with properties")
    try:
        today = {key: value for key, value in schema.items() if key != "$schema"}
        jsonschema_rs.Draft202012Validator(today, offline=True)
    except ValueError as error:
        found.append(f"not draft 2020-12: {str(error)[:200]}")
    waiting = [schema]
    while waiting:
        if not isinstance(part := waiting.pop(), dict):
            continue
        kinds = part.get("type", ())
        if "array" in kinds and not isinstance(part.get("items"), dict):
            found.append("an array without items")
        names = part.get("properties", ())
        found += (f"the name {n!r}" for n in names if not re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", n))
        waiting += (each for key in _LISTS for each in part.get(key, ()))
        waiting += (each for key in _MAPS for each in part.get(key, {}).values())
        waiting += (part.get(key) for key in _SINGLE)
    return found
