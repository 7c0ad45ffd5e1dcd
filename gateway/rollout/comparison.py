"""Tells a field that the canary has changed from a field that varies anyway. No I/O.

Each call is answered by the stable version, then by the canary, and then by the stable version
again. If a field varies by chance, each of the three answers is the odd one out equally often. If a
field follows the clock, the middle answer is never the odd one out. So a field has changed if the
canary is the odd one out clearly more often than the others are.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.result import Result
from skillway.contracts.subschemas import objects_in

_MOST_COMPARED = 10_000
# Other keys are likelier to be data, such as an address or an id, than the name of a field.
_FIELD_NAME = re.compile(r"[^\W\d][\w-]{0,63}")
_LONGEST_PATH = 200
_ABSENT = object()


@dataclass(frozen=True, slots=True)
class Differences:
    """The fields that differed in one call, each named by `field_name`."""

    # Between the first answer and the canary's.
    differing: frozenset[str] = frozenset()
    odd_canary: frozenset[str] = frozenset()
    odd_stable: frozenset[str] = frozenset()


def field_name(skill: str, path: str) -> str:
    return f"{skill} {path}"


def compare(first: Result, canary: Result, second: Result, *contracts: Contract) -> Differences:
    """The contracts tell a map's keys, which are data, from the names of fields."""
    declared = _declared_names(contracts)
    before, after, noise = (
        frozenset(
            field_name(first.skill, _without_keys(path, declared))
            for path in differing_paths(*pair)
        )
        for pair in ((first, canary), (canary, second), (first, second))
    )
    return Differences(before, (before & after) - noise, noise - (before & after))


@lru_cache(maxsize=256)
def _declared_names(contracts: tuple[Contract, ...]) -> frozenset[str] | None:
    """The declared property names, or None if the output has no typed map to filter."""
    nodes = [node for contract in contracts for node in objects_in(contract.output_schema)]
    typed_values = (node.get("additionalProperties") for node in nodes)
    if not (
        any(v and isinstance(v, Mapping) for v in typed_values)
        or any("patternProperties" in n for n in nodes)
    ):
        return None
    return frozenset(
        name for n in nodes if isinstance(n.get("properties"), Mapping) for name in n["properties"]
    )


def _without_keys(path: str, declared: frozenset[str] | None) -> str:
    if declared is None:
        return path
    # Keep the top-level keys, since an output typed as `dict[str, float]` is usually a record.
    return re.sub(
        r"(?<!^output\.)(?<=\.)[^.\[]+", lambda step: step[0] if step[0] in declared else "*", path
    )


def differing_paths(one: Result, other: Result) -> set[str]:
    if one.error or other.error:
        codes = {result.error and result.error.code for result in (one, other)}
        return {"error"} if len(codes) > 1 else set()
    return differing_fields(one.data_json, other.data_json)


def differing_fields(live_json: str, copy_json: str) -> set[str]:
    """Paths such as `output.days[].high`, never values."""
    if live_json == copy_json:
        return set()
    paths = set()
    waiting: list[tuple[str, Any, Any]] = [
        ("output", json_text.loads(live_json), json_text.loads(copy_json))
    ]
    for path, one, other in waiting:
        room = len(waiting) < _MOST_COMPARED and len(path) < _LONGEST_PATH
        if room and isinstance(one, dict) and isinstance(other, dict):
            for key in one | other:
                step = key if _FIELD_NAME.fullmatch(key) else "*"
                waiting.append((f"{path}.{step}", one.get(key, _ABSENT), other.get(key, _ABSENT)))
        elif room and isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
            waiting += [(f"{path}[]", *pair) for pair in zip(one, other, strict=True)]
        elif one != other or isinstance(one, bool) != isinstance(other, bool):
            paths.add(path)
    return paths
