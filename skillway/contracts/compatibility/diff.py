"""Every change between two contracts, for a person to read."""

from collections.abc import Iterator, Mapping
from typing import Any

from skillway.contracts.compatibility.breaks import breaking_changes
from skillway.contracts.compatibility.findings import Difference, listed, shown
from skillway.contracts.compatibility.gaps import VALUES
from skillway.contracts.contract import Contract
from skillway.contracts.json_text import canonical
from skillway.contracts.schemas import Schema, resolve

_MOST_PAIRS = 20_000
_MOST_CHANGES = 500
_UNSET = object()
_STEPS = {"items": "[]", "additionalProperties": ".*"}
_BRANCHES = ("anyOf", "oneOf", "allOf", "prefixItems")
_REPORTED_ELSEWHERE = ("properties", "required", "$defs", "definitions")
_ABOUT_VALUES = ("type", "enum", "const", "anyOf", "oneOf")

# A path, the keyword that changed there, and how.
Change = tuple[str, str, str]


def differences(old: Contract, new: Contract) -> list[Difference]:
    """The breaks first, then the other changes. Empty only when the digests are equal."""
    breaks = breaking_changes(old, new)
    reported = {(found.path, found.keyword) for found in breaks}
    listing = [Difference(found.path, found.reason, breaking=True) for found in breaks]
    before, after = old.to_dict(defaults=True), new.to_dict(defaults=True)
    for name, was in before.items():
        part = name.removesuffix("_schema")
        if canonical(was) == canonical(after[name]):
            continue
        if part == name:
            changes = [(part, "", _from_to(was, after[name]))]
        elif was is None or after[name] is None:
            changes = [(part, "schema", "is now described" if was is None else "is not described")]
        else:
            changes = _schema_changes(part, was, after[name])
        listing += [
            Difference(path, reason)
            for path, keyword, reason in changes
            if (path, keyword) not in reported
            and not (keyword in _ABOUT_VALUES and {(path, VALUES), (path, "enum")} & reported)
            and not (keyword == "required" and (path, "properties") in reported)
        ]
    return list(dict.fromkeys(listing))


def _schema_changes(part: str, old: Schema, new: Schema) -> list[Change]:
    changes: list[Change] = []
    seen: set[tuple[int, int]] = set()
    waiting: list[tuple[str, Any, Any]] = [(part, old, new)]
    for path, was, now in waiting:
        if len(waiting) > _MOST_PAIRS or len(changes) > _MOST_CHANGES:
            return [*changes[:_MOST_CHANGES], (part, "more", "may have more changes than listed")]
        if not isinstance(was, Mapping) or not isinstance(now, Mapping):
            changes += [(path, VALUES, _from_to(was, now))] if was != now else []
        elif (id(was), id(now)) not in seen:
            seen.add((id(was), id(now)))
            was, now = _inlined(was, old), _inlined(now, new)
            changes += _field_changes(path, was, now)
            fields = was.get("properties", {}), now.get("properties", {})
            shared = [name for name in fields[0] if name in fields[1]]
            waiting += [(f"{path}.{name}", fields[0][name], fields[1][name]) for name in shared]
            for keyword in dict.fromkeys([*was, *now]):
                left, right = was.get(keyword, _UNSET), now.get(keyword, _UNSET)
                if inner := _subschemas(path, keyword, left, right):
                    waiting += inner
                elif keyword not in _REPORTED_ELSEWHERE:
                    changes += _keyword_changes(path, keyword, left, right)
    return changes or [(part, "spelling", "is written differently")]


def _inlined(schema: Schema, root: Schema) -> Schema:
    if not str(schema.get("$ref")).startswith("#/"):
        return schema
    beside = {keyword: value for keyword, value in schema.items() if keyword != "$ref"}
    return {**resolve(schema["$ref"], root), **beside}


def _subschemas(path: str, keyword: str, was: Any, now: Any) -> list[tuple[str, Any, Any]]:
    if keyword in _STEPS and isinstance(was, Mapping) and isinstance(now, Mapping):
        return [(path + _STEPS[keyword], was, now)]
    lists = isinstance(was, list) and isinstance(now, list)
    if keyword in _BRANCHES and lists and len(was) == len(now):
        return [
            (f"{path}[{index}]" if keyword == "prefixItems" else path, left, right)
            for index, (left, right) in enumerate(zip(was, now, strict=True))
        ]
    return []


def _field_changes(path: str, was: Schema, now: Schema) -> Iterator[Change]:
    before, after = was.get("properties", {}), now.get("properties", {})
    needed_before, needed = set(was.get("required", ())), set(now.get("required", ()))
    for name in dict.fromkeys([*before, *after, *sorted(needed_before ^ needed)]):
        if name in before and name not in after:
            yield f"{path}.{name}", "properties", "is removed"
        elif name in after and name not in before:
            yield f"{path}.{name}", "required" if name in needed else "properties", "is new"
        elif (name in needed) != (name in needed_before):
            need = "required" if name in needed else "optional"
            yield f"{path}.{name}", "required", f"is now {need}"


def _keyword_changes(path: str, keyword: str, was: Any, now: Any) -> Iterator[Change]:
    if was is _UNSET:
        yield path, keyword, f"now has the {keyword} {shown(now)}"
    elif now is _UNSET:
        yield path, keyword, f"no longer has the {keyword} {shown(was)}"
    elif keyword == "enum":
        before, after = dict.fromkeys(map(shown, was)), dict.fromkeys(map(shown, now))
        # Gaining a value breaks an output, and losing one breaks an input. Only those changes get
        # the keyword "enum", which marks them as already listed among the breaks.
        gained, lost = ("gained", "enum") if path.startswith("input") else ("enum", "lost")
        if added := [value for value in after if value not in before]:
            yield path, gained, f"may now be {listed(added)}"
        if removed := [value for value in before if value not in after]:
            yield path, lost, f"is no longer {listed(removed)}"
    elif canonical(was) != canonical(now):
        yield path, keyword, f"has its {keyword} {_from_to(was, now)}"


def _from_to(was: Any, now: Any) -> str:
    if isinstance(was, str) and isinstance(now, str):
        # In long texts, start shortly before the first difference.
        common = next((i for i, (a, b) in enumerate(zip(was, now, strict=False)) if a != b), None)
        start = (min(len(was), len(now)) if common is None else common) - 60
        if start > 40:
            was, now = f"…{was[start:]}", f"…{now[start:]}"
    return f"changed from {shown(was)} to {shown(now)}"
