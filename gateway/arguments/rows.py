"""Cleans arguments that hold too many values to search for faults, in one walk over them all.

Rows repeat their mistakes, so the correction of each text is cached for its position in the schema.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, repeat
from typing import Any

from skillway.contracts import json_text
from skillway.contracts.schemas import Validator
from skillway.contracts.shapes import Shape
from skillway.gateway.arguments.coercion import Coercer
from skillway.gateway.arguments.dates import UnclearDate

_LEFT_OUT, _UNKNOWN = object(), object()
_KEYWORDS = ("type", "enum", "const", "format")
# A step takes about a microsecond. No model writes arguments that need so many.
_MOST_STEPS = 120_000
_STEPS_FOR_A_CONTAINER, _STEPS_FOR_A_TEXT, _STEPS_FOR_A_DATE = 2, 3, 50
# In a tree of unions, each value is checked again at every level above it.
_UNION_BYTES_FOR_A_STEP, _STEPS_FOR_A_UNION = 32, 8


class RowCleaner:
    """Cleans one call's arguments. Once its budget of steps is spent, it leaves the rest alone."""

    def __init__(self, validator: Validator, coercer: Coercer) -> None:
        self._validator = validator
        self._coercer = coercer
        self._meanings: defaultdict[Shape, dict[str | None, Any]] = defaultdict(dict)
        self._places: dict[Shape, tuple[list[Any], list[tuple[str, Any]]]] = {}
        self.steps_left = _MOST_STEPS
        self.changed = False

    def clean(self, holder: Any, shape: Shape) -> None:
        """Cleans an object or array in place. Corrected values become `Raw` JSON."""
        self.steps_left -= _STEPS_FOR_A_CONTAINER
        places: Iterable[tuple[Any, Shape]]
        if shape.is_choice:
            # One member of the union may allow what another refuses.
            text = json_text.encode(holder)
            self.steps_left -= _STEPS_FOR_A_UNION + len(text) // _UNION_BYTES_FOR_A_STEP
            if self._is_valid(json_text.loads(text), shape):
                return
        if type(holder) is dict:
            shape = shape.narrowed(holder)
            places = [(name, shape.field(name)) for name in holder if shape.surely_governs(name)]
        else:
            *leading, rest = shape.items
            places = zip(range(len(holder)), chain(leading, repeat(rest)), strict=False)
        for step, place in places:
            if self.steps_left < 0:
                return
            value = holder[step]
            kind = type(value)
            if kind is str or value is None:
                meanings = self._meanings[place]
                if (meaning := meanings.get(value, _UNKNOWN)) is _UNKNOWN:
                    meaning = meanings[value] = self._meaning(value, place)
                if meaning is _LEFT_OUT:
                    if step in shape.declared and step not in shape.required:
                        del holder[step]
                        self.changed = True
                elif meaning is not None:
                    holder[step], self.changed = meaning, True
            elif (kind is dict or kind is list) and place.branches:
                self.clean(value, place)

    def _meaning(self, value: str | None, place: Shape) -> Any:
        """The corrected value, `_LEFT_OUT` to drop the field, or None to leave it as it is."""
        self.steps_left -= _STEPS_FOR_A_TEXT
        if not place.branches or self._is_valid(value, place):
            return None
        if value is None or not value.strip():
            return _LEFT_OUT
        found = set()
        for keyword, expected in self._place(place)[1]:
            if keyword == "format" and "string" in place.types:
                self.steps_left -= _STEPS_FOR_A_DATE
            with contextlib.suppress(UnclearDate):
                found.add(self._coercer.coerced(value, keyword, expected))
        found.discard(None)
        return json_text.Raw(found.pop() or "") if len(found) == 1 else None

    def _is_valid(self, value: Any, place: Shape) -> bool:
        return any(test(value) for test in self._place(place)[0])

    def _place(self, place: Shape) -> tuple[list[Any], list[tuple[str, Any]]]:
        if place not in self._places:
            tests = list(map(self._validator.test_of, place.schemas))
            keywords = [(k, b[k]) for b in place.branches for k in _KEYWORDS if k in b]
            self._places[place] = tests, keywords
        return self._places[place]
