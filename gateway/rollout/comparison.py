"""Tells a field that the canary has changed from one that differs anyway. No I/O.

Each call is answered by the stable version, then by the canary, and then by the stable version
again. A field that varies by chance makes each of the three the odd one out equally often, and a
clock never makes it the one in the middle. So a field has changed if the canary is the odd one out
clearly more often than the others are.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from skillway.contracts import json_text
from skillway.contracts.result import Result
from skillway.gateway.rollout.sequential import Sample, log_odds_worse

# Of sound versions, at most one in so many is paused, over all of its fields.
_ODDS_TO_PAUSE = 100
_MOST_COMPARED = 10_000
# Other keys are likelier to be data, such as an address or an id, than the name of a field.
_FIELD_NAME = re.compile(r"[^\W\d][\w-]{0,63}")
_LONGEST_PATH = 200
_ABSENT = object()


@dataclass(frozen=True, slots=True)
class Differences:
    """Of one call, by `field_name`."""

    # Between the first answer and the canary's.
    differing: frozenset[str] = frozenset()
    odd_canary: frozenset[str] = frozenset()
    odd_stable: frozenset[str] = frozenset()


def field_name(skill: str, path: str) -> str:
    return f"{skill} {path}"


def compare(first: Result, canary: Result, second: Result) -> Differences:
    before, after, noise = (
        frozenset(field_name(first.skill, path) for path in differing_paths(*pair))
        for pair in ((first, canary), (canary, second), (first, second))
    )
    return Differences(before, (before & after) - noise, noise - (before & after))


def changed_fields(
    odd_canary: Mapping[str, int],
    odd_stable: Mapping[str, int],
    stable_answers: int,
    accept: Sequence[str],
) -> list[str]:
    """`stable_answers` is how many of the stable version's two could have been found odd."""
    enough = math.log(_ODDS_TO_PAUSE * max(len(odd_canary.keys() | odd_stable.keys()), 1))
    changed = (
        name
        for name, count in odd_canary.items()
        if log_odds_worse(Sample(count, 1), Sample(odd_stable.get(name, 0), stable_answers))
        >= enough
    )
    return not_accepted(changed, accept)


def not_accepted(names: Iterable[str], accept: Sequence[str]) -> list[str]:
    """Accepting a field accepts all that it holds."""
    starts = tuple(f"{accepted}{mark}" for accepted in accept for mark in ".[")
    return sorted(
        name
        for name in names
        if not any(f"{text}.".startswith(starts) for text in (name, name.partition(" ")[2]))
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
