"""Turns faults into messages that say what to send instead. A message never quotes the value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from skillway.contracts.faults import LIMIT, UNEXPLAINED, UNION, Fault
from skillway.contracts.json_text import dumps
from skillway.contracts.keywords import PATTERN, UNIQUE_ITEMS

MOST_PROBLEMS = 10
_MOST_CHARACTERS = 600
# More options of an enum would not fit in `_MOST_CHARACTERS`.
_MOST_OPTIONS = 300
_FORMAT_EXAMPLES = {
    "date": "2026-01-05",
    "date-time": "2026-01-05T15:00:00+08:00",
    "time": "07:30:00",
    "duration": "PT1H30M",
}
# `{}` stands for what the schema has under the keyword.
_REASONS = {
    "required": "{} is a required property",
    "const": "{} was expected",
    "false": "the value is not allowed here",
    "oneOf": "the value fits more than one of the forms under 'oneOf', and must fit only one",
    "minItems": "the value has too few items: it needs at least {}",
    "maxItems": "the value has too many items: it may have at most {}",
    "minProperties": "the value has too few fields: it needs at least {}",
    "maxProperties": "the value has too many fields: it may have at most {}",
    "dependentRequired": "some fields need others beside them: {}",
    "dependencies": "some fields need others beside them: {}",
    "propertyNames": "the name of each field must fit {}",
    "contains": "the value has too few or too many items that fit {}",
    "not": "the value must not fit {}",
    "unevaluatedProperties": "the value has a field that its schema does not allow",
    "unevaluatedItems": "the value has an item that its schema does not allow",
    UNIQUE_ITEMS: "the value has non-unique elements",
}
_UNEXPLAINED = "it does not fit its schema; finding the cause passes the limit on that search"

# How close a union's branch comes to fitting: the depth and the kind of its shallowest fault.
_Nearness = tuple[int, int]
_WRONG_TYPE, _WRONG_TAG, _OTHER = range(3)


@dataclass(frozen=True, slots=True)
class Problem:
    """One thing that is wrong with a value, worded for its sender."""

    path: str
    reason: str
    # Whether the value was too much work to check, rather than found wrong.
    past_limit: bool = False

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}" if self.path else self.reason


def explained(faults: list[Fault]) -> list[Problem]:
    return list(dict.fromkeys(islice(_Explainer().problems(faults), MOST_PROBLEMS)))


def path_text(steps: Sequence[str | int]) -> str:
    spelled = (
        f"[{step}]" if isinstance(step, int) else f".{step[:_MOST_CHARACTERS]}" for step in steps
    )
    return "".join(spelled).removeprefix(".")


class _Explainer:
    """Words faults. Branches share their faults, so the work on each union is cached."""

    def __init__(self) -> None:
        self._nearest: dict[Fault, tuple[_Nearness, list[list[Fault]]]] = {}
        self._worded: dict[Fault, list[Problem]] = {}

    def problems(self, faults: list[Fault]) -> Iterator[Problem]:
        for fault in faults:
            if fault.keyword != UNION:
                yield _problem(fault, _reason(fault))
                continue
            if fault not in self._worded:
                self._worded[fault] = self._of_union(fault)
            yield from self._worded[fault]

    def _of_union(self, union: Fault) -> list[Problem]:
        # For `X | None`, what is wrong with the value as an X helps more than "matches neither".
        near = self._nearest_branches(union)[1]
        causes = dict.fromkeys(next(self.problems(branch)) for branch in near[:MOST_PROBLEMS])
        if len(causes) == 1:
            return list(islice(self.problems(near[0]), MOST_PROBLEMS))
        reason = f"fits none of the allowed forms ({'; '.join(map(str, causes))})"
        return [_problem(union, reason)]

    def _nearest_branches(self, union: Fault) -> tuple[_Nearness, list[list[Fault]]]:
        if union not in self._nearest:
            ranks = [min([self._nearness(f, union) for f in branch]) for branch in union.branches]
            best = max(ranks)
            near = [b for b, rank in zip(union.branches, ranks, strict=True) if rank == best]
            self._nearest[union] = best, near
        return self._nearest[union]

    def _nearness(self, fault: Fault, union: Fault) -> _Nearness:
        if fault.keyword == UNION:
            return self._nearest_branches(fault)[0]
        depth = len(fault.path)
        is_tag = fault.keyword == "const" or (fault.keyword == "enum" and len(fault.expected) == 1)
        if is_tag and depth == len(union.path) + 1:
            return depth - 1, _WRONG_TAG
        # A wrong type ranks low only at the union's own level.
        wrong_type = fault.keyword == "type" and depth == len(union.path)
        return depth, _WRONG_TYPE if wrong_type else _OTHER


def _problem(fault: Fault, reason: str) -> Problem:
    path = path_text(fault.path)[:_MOST_CHARACTERS]
    return Problem(path, reason[:_MOST_CHARACTERS], fault.keyword == LIMIT)


def _reason(fault: Fault) -> str:
    keyword, expected = fault.keyword, fault.expected
    if keyword in _REASONS:
        return _REASONS[keyword].format(dumps(expected))
    if keyword == LIMIT:
        return str(expected)
    if keyword == UNEXPLAINED:
        return _UNEXPLAINED
    if keyword == PATTERN:
        return f'the value does not match "{expected}"'
    if keyword == "enum":
        return f"must be one of {dumps(expected[:_MOST_OPTIONS])}"
    if keyword == "format" and expected in _FORMAT_EXAMPLES:
        return f'must be a {expected}, written like "{_FORMAT_EXAMPLES[expected]}"'
    if keyword == "additionalProperties":
        names = (dumps(name[:_MOST_CHARACTERS]) for name in expected)
        return f"leave out {', '.join(names)}: no such field"
    if fault.check is None:
        return f"the value does not fit its schema's {keyword}"
    # The library copies the value into its error. Of an array or object, only the type matters.
    value = type(fault.value)() if isinstance(fault.value, dict | list) else fault.value
    return next(fault.check.iter_errors(value)).message
