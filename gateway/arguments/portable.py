"""The form of an input schema that models are shown, which every provider takes.

One tool that a provider refuses fails the whole request. So the top level is a plain object, every
array has `items`, and every field has a plain name. The form accepts all that the real schema does,
and may accept more: arguments are always validated against the real one.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.shapes import further_items, leading_items, types_of
from skillway.contracts.subschemas import Schema, applying, resolve, subschemas

_PLAIN_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_DEFINITION = re.compile(r"#/(\$defs|definitions)/[^/]+")
_UNIONS = ("anyOf", "oneOf")
_NOT_AT_THE_TOP = (*_UNIONS, "allOf", "$ref", "enum", "const", "not", "if", "then", "else")
_ONE = (
    "not", "if", "then", "else", "items", "contains", "additionalProperties", "propertyNames",
    "unevaluatedProperties", "unevaluatedItems",
)  # fmt: skip
_BY_KEY = ("$defs", "definitions", "patternProperties")
_BY_FIELD = ("properties", "dependentSchemas")
_MOST_FORMS_TOLD = 12


@dataclass(frozen=True, slots=True)
class Portable:
    schema: Schema
    # The real name of each field that is shown under another.
    real_names: dict[str, str]


_forms: WeakKeyDictionary[Contract, Portable] = WeakKeyDictionary()


def portable(contract: Contract) -> Portable:
    if (form := _forms.get(contract)) is None:
        real = contract.input_schema
        aliases = _aliases(real)
        schema = _Rewriter(real, aliases).whole()
        form = Portable(real if schema == real else schema, {v: k for k, v in aliases.items()})
        _forms[contract] = form
    return form


def _aliases(root: Schema) -> dict[str, str]:
    """No alias is a real name anywhere in the schema, so each has one meaning."""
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
    def __init__(self, root: Schema, aliases: dict[str, str]) -> None:
        self._root = root
        self._aliases = aliases
        # References to places that the rewriting may move, and the names that they get in `$defs`.
        self._moved: dict[str, str] = {}

    def whole(self) -> dict[str, Any]:
        root = self._root
        top = _flattened(root) if any(keyword in root for keyword in _NOT_AT_THE_TOP) else root
        schema = {**self._part(top), "type": "object"}
        schema.setdefault("properties", {})
        definitions: dict[str, Any] = {}
        while waiting := [(r, name) for r, name in self._moved.items() if name not in definitions]:
            definitions |= {name: self._part(resolve(r, root)) for r, name in waiting}
        if definitions:
            schema["$defs"] = schema.get("$defs", {}) | definitions
        if schema != root:
            # It is in the words of today's draft now.
            schema.pop("$schema", None)
        return schema

    def _part(self, real: Any) -> Any:
        if not isinstance(real, dict):
            return real
        part = _with_one_items(_in_todays_words(real))
        for keyword, held in part.items():
            part[keyword] = self._keyword(keyword, held)
        for name, alias in self._aliases.items() if "properties" in part else ():
            if name in real["properties"] and alias in part["properties"]:
                part["properties"][alias] = _noted(part["properties"][alias], f"The field {name}.")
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
        if keyword == "$ref" and held.startswith("#/") and not _DEFINITION.fullmatch(held):
            digest = hashlib.sha256(held.encode()).hexdigest()[:8]
            return f"#/$defs/{self._moved.setdefault(held, f'part_{digest}')}"
        return held

    def _name(self, name: str) -> str:
        return self._aliases.get(name, name)


def _in_todays_words(real: Schema) -> dict[str, Any]:
    """Providers check a schema against draft 2020-12."""
    part = dict(real)
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(part.get(flag), bool) and part.pop(flag) and bound in part:
            part[flag] = part.pop(bound)
    return part


def _with_one_items(part: dict[str, Any]) -> dict[str, Any]:
    """A tuple becomes an array of any of its members, with their order in words."""
    leading, further = leading_items(part), further_items(part)
    if not leading:
        if "array" in types_of(part) or "items" in part:
            part["items"] = further if isinstance(further, dict) else {}
        return part
    for keyword in ("prefixItems", "additionalItems", "unevaluatedItems"):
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
    """One object with the fields of all branches, and their combinations in words."""
    always = list(_always(root, root))
    top = {k: v for k, v in (always[-1] | dict(root)).items() if k not in _NOT_AT_THE_TOP}
    for keyword in ("$defs", "definitions", "$id", "$anchor"):
        if keyword not in root:
            top.pop(keyword, None)
    everywhere = list(applying(root, root))
    conditions = {id(part) for each in everywhere for part in applying(each.get("if"), root)}
    declaring = [part for part in everywhere if id(part) not in conditions]
    top["properties"] = {}
    for name in dict.fromkeys(
        name for part in (*always, *declaring) for name in part.get("properties", ())
    ):
        certain = [each for each in _declared(name, always) if each not in ({}, True)]
        if certain:
            top["properties"][name] = certain[0] if len(certain) == 1 else {"allOf": certain}
        else:
            top["properties"][name] = _any_of(_declared(name, declaring))
    if any(part.get("additionalProperties", False) is not False for part in declaring):
        top.pop("additionalProperties", None)
    required = [name for part in always for name in part.get("required", ())]
    for branches in (part[union] for part in always for union in _UNIONS if union in part):
        forms = [list(_always(branch, root)) for branch in branches]
        needs = [[name for part in form for name in part.get("required", ())] for form in forms]
        required += [name for name in needs[0] if all(name in others for others in needs)]
        if any(needs) and 1 < len(forms) <= _MOST_FORMS_TOLD:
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


def _declared(name: str, parts: Iterable[Schema]) -> list[Any]:
    return _distinct(
        part["properties"][name] for part in parts if name in part.get("properties", ())
    )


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
