"""Rewrites an input schema into a portable form, which every model provider accepts.

A provider fails the whole request if it refuses one tool. So the top level is a plain object, every
array has `items`, and every field has a plain name. The portable form accepts all that the real
schema does, and may accept more. Arguments are always validated against the real schema.
"""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from skillway.contracts import json_text
from skillway.contracts.contract import Contract, once_per_contract
from skillway.contracts.shapes import Shape, further_items, leading_items, types_of
from skillway.contracts.subschemas import Schema, applying, resolve, subschemas
from skillway.gateway.arguments.draft_2020 import to_draft_2020

_PLAIN_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_UNIONS = ("anyOf", "oneOf")
_NOT_AT_THE_TOP = (*_UNIONS, "allOf", "$ref", "enum", "const", "not", "if", "then", "else")
_ONE = (
    "not", "if", "then", "else", "items", "contains", "additionalProperties", "propertyNames",
    "unevaluatedProperties", "unevaluatedItems",
)  # fmt: skip
_BY_KEY = ("$defs", "definitions", "patternProperties")
_BY_FIELD = ("properties", "dependentSchemas")
_MOST_FORMS_DESCRIBED = 12
# Each branch may refer to the whole of a large schema, so the number of branches read is bounded.
_MOST_BRANCHES_READ = 32


@dataclass(frozen=True, slots=True)
class Portable:
    """A portable schema, with what is needed to restore the real field names."""

    schema: Schema
    # The real name for each alias.
    real_names: dict[str, str]
    # Where the fields lie, under their real names.
    shape: Shape


@once_per_contract
def portable(contract: Contract) -> Portable:
    real = contract.input_schema
    upgraded = to_draft_2020(real)
    aliases = _aliases(upgraded)
    schema = _Rewriter(aliases).whole(upgraded)
    if schema == real:
        schema = real
    elif "2020-12" not in str(schema.get("$schema")):
        # The schema is now in draft 2020-12, so drop the name of the older draft.
        schema = {keyword: held for keyword, held in schema.items() if keyword != "$schema"}
    real_names = {alias: name for name, alias in aliases.items()}
    return Portable(schema, real_names, Shape.of(upgraded if aliases else {}))


def _aliases(root: Schema) -> dict[str, str]:
    """A plain alias for each field name that needs one. No alias equals a real name."""
    names = {name for part in subschemas(root) for name in part.get("properties", ())}
    taken, aliases = set(names), {}
    for name in sorted(name for name in names if not _PLAIN_NAME.fullmatch(name)):
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        alias = re.sub(r"[^a-zA-Z0-9_.-]+", "_", letters).strip("_")
        if not alias or len(alias) > 64 or alias in taken:
            alias = f"{alias[:55] or 'field'}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        aliases[name] = alias
        taken.add(alias)
    return aliases


class _Rewriter:
    def __init__(self, aliases: dict[str, str]) -> None:
        self._aliases = aliases

    def whole(self, root: Schema) -> Schema:
        top = _flattened(root) if any(keyword in root for keyword in _NOT_AT_THE_TOP) else root
        schema = {**self._part(top), "type": "object"}
        schema.setdefault("properties", {})
        return schema

    def _part(self, real: Any) -> Any:
        if not isinstance(real, dict):
            return real
        part = _with_one_items(dict(real))
        for keyword, held in part.items():
            part[keyword] = self._keyword(keyword, held)
        for name in real.get("properties", ()):
            if (alias := self._aliases.get(name)) and alias in part["properties"]:
                part["properties"][alias] = _noted(part["properties"][alias], f"The field {name}.")
        if part.get("oneOf") != real.get("oneOf") and "anyOf" not in part:
            # The rewritten branches accept more, so they may overlap now.
            part["anyOf"] = part.pop("oneOf")
        if not all(map(_is_portable, part.get("patternProperties", ()))):
            patterns = " or ".join(part.pop("patternProperties"))
            for keyword in ("additionalProperties", "unevaluatedProperties"):
                part.pop(keyword, None)
            part = _noted(part, f"Its fields' names may match {patterns}")
        if "pattern" in part and not _is_portable(part["pattern"]):
            part = _noted(part, f"It must match {part.pop('pattern')}")
        return part

    def _keyword(self, keyword: str, held: Any) -> Any:
        name = self._name
        if keyword in _ONE:
            return self._part(held)
        if keyword in (*_UNIONS, "allOf"):
            return list(map(self._part, held))
        if keyword in _BY_KEY:
            return {key: self._part(each) for key, each in held.items()}
        if keyword in _BY_FIELD:
            # MCP clients refuse a field that is `true` or `false`.
            fields = ((n, {} if each is True else each) for n, each in held.items())
            return {name(n): self._part(each) for n, each in fields if each is not False}
        if keyword == "required" and isinstance(held, list):
            return list(map(name, held))
        if keyword == "dependentRequired":
            return {name(n): list(map(name, others)) for n, others in held.items()}
        return held

    def _name(self, name: str) -> str:
        return self._aliases.get(name, name)


def _with_one_items(part: dict[str, Any]) -> dict[str, Any]:
    """Gives an array one `items` schema. A tuple's order moves into its description."""
    leading, further = leading_items(part), further_items(part)
    if not leading:
        if "array" in types_of(part) or "items" in part:
            part["items"] = further if isinstance(further, dict) else {}
        return part
    for keyword in ("prefixItems", "unevaluatedItems"):
        part.pop(keyword, None)
    if further is False:
        part["maxItems"] = min(len(leading), part.get("maxItems", len(leading)))
    is_open = part.get("maxItems", len(leading) + 1) > len(leading)
    members = _distinct([*leading, further] if is_open else leading)
    part["items"] = _any_of([member if isinstance(member, dict) else {} for member in members])
    return (
        part if len(members) == 1 else _noted(part, f"In order: {', '.join(map(_kind, leading))}.")
    )


def _kind(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "any"
    named = schema.get("title") or schema.get("$ref", "").rpartition("/")[2]
    parts = applying(schema, {})
    return str(named or " or ".join(kind for part in parts for kind in types_of(part)) or "any")


def _flattened(root: Schema) -> dict[str, Any]:
    """Merges all branches into one object, and describes the valid combinations in words."""
    always = list(_always(root, root))
    top = {k: v for k, v in (always[-1] | dict(root)).items() if k not in _NOT_AT_THE_TOP}
    for keyword in ("$defs", "definitions"):
        if keyword not in root:
            top.pop(keyword, None)
    everywhere = list(applying(root, root))
    tests = {"allOf": [each.get("if") for each in everywhere]}
    conditions = {id(part) for part in applying(tests, root)}
    declaring = [part for part in everywhere if id(part) not in conditions]
    top["properties"] = {}
    always_declared, maybe_declared = _declared(always), _declared(declaring)
    for name in always_declared | maybe_declared:
        certain = [each for each in always_declared.get(name, ()) if each not in ({}, True)]
        if certain:
            top["properties"][name] = certain[0] if len(certain) == 1 else {"allOf": certain}
        else:
            top["properties"][name] = _any_of(maybe_declared.get(name, [{}]))
    if any(part.get("additionalProperties", False) is not False for part in declaring):
        top.pop("additionalProperties", None)
    required = [name for part in always for name in part.get("required", ())]
    unread = _MOST_BRANCHES_READ
    for branches in (part[union] for part in always for union in _UNIONS if union in part):
        if len(branches) > unread:
            continue
        unread -= len(branches)
        forms = [list(_always(branch, root)) for branch in branches]
        needs = [[name for part in form for name in part.get("required", ())] for form in forms]
        common = set(needs[0]).intersection(*needs)
        required += [name for name in needs[0] if name in common]
        if any(needs) and 1 < len(forms) <= _MOST_FORMS_DESCRIBED:
            told = "; or ".join(map(_form_in_words, forms, needs))
            top = _noted(top, f"Give: {told}.")
    return top | ({"required": list(dict.fromkeys(required))} if required else {})


def _always(schema: Any, root: Schema) -> Iterator[dict[str, Any]]:
    """The schema, and those that apply whenever it does."""
    seen, waiting = set(), [schema]
    for node in waiting:
        if isinstance(node, dict) and id(node) not in seen:
            seen.add(id(node))
            yield node
            waiting += [resolve(node["$ref"], root)] if "$ref" in node else []
            waiting += node.get("allOf", ())


def _form_in_words(parts: list[dict[str, Any]], required: list[str]) -> str:
    fixed = {
        name: json_text.dumps(options[0])
        for part in parts
        for name, field in part.get("properties", {}).items()
        if isinstance(field, dict)
        and len(options := [field["const"]] if "const" in field else field.get("enum", ())) == 1
    }
    names = [f"{name}={value}" for name, value in fixed.items()]
    return " and ".join([*names, *(n for n in required if n not in fixed)]) or "none of these"


def _declared(parts: Iterable[Schema]) -> dict[str, list[Any]]:
    """The distinct schemas that these parts give each field."""
    found = defaultdict(list)
    for part in parts:
        for name, field in part.get("properties", {}).items():
            found[name].append(field)
    return {name: _distinct(fields) for name, fields in found.items()}


def _distinct(schemas: Iterable[Any]) -> list[Any]:
    return list({json_text.canonical(schema): schema for schema in schemas}.values())


def _any_of(schemas: list[Any]) -> Any:
    allowed = [schema for schema in schemas if schema is not False]
    return {"anyOf": allowed} if len(allowed) > 1 else allowed[0] if allowed else False


def _noted(schema: dict[str, Any], note: str) -> dict[str, Any]:
    return schema | {"description": f"{schema.get('description', '')} {note}".strip()}


def _is_portable(pattern: str) -> bool:
    """Providers that check patterns in Python refuse ECMAScript's `\\p{L}` and `(?<name>...)`."""
    return not re.search(r"\\[pP]\{|\(\?<\w", pattern)
