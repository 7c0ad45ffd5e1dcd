"""Bounds the calls in flight, so that no skill and no caller can take the whole gateway.

A call gets a slot while the calls in flight are below the limit, but calls that resemble it weigh
more in that count. So calls of one kind can take only half of what all others leave. A call still
finds room if it differs in its skill, its caller, its user or in being part of a batch.
"""

from collections.abc import Hashable

from skillway.contracts.errors import TRY_AGAIN, Code, Refusal, Stage

# A kind's first few calls are weighed lightly, so they find room even on a busy gateway.
_FEW = 4


class Admission:
    """Counts the calls in flight, and refuses a call whose kind already has its share."""

    def __init__(self) -> None:
        self.in_flight = 0
        self._by_skill: dict[Hashable, int] = {}
        self._by_caller: dict[Hashable, int] = {}
        self._by_kind: dict[Hashable, int] = {}

    def enter(self, skill: str, caller: str, kind: Hashable, limit: int) -> None:
        """Takes a slot, or raises `Refusal`. Calls that look alike have the same `kind`."""
        of_skill, of_caller = self._by_skill.get(skill, 0), self._by_caller.get(caller, 0)
        of_kind = self._by_kind.get(kind, 0)
        if self.in_flight + _extra_load(of_skill, of_caller, of_kind) >= limit:
            raise Refusal(
                Code.OVERLOADED,
                Stage.ROUTE,
                f"{skill} is too busy: calls like this one have their share of "
                f"limits.calls_in_flight ({limit}).",
                advice=TRY_AGAIN,
                retryable=True,
            )
        self._by_skill[skill], self._by_caller[caller] = of_skill + 1, of_caller + 1
        self._by_kind[kind] = of_kind + 1
        self.in_flight += 1

    def leave(self, skill: str, caller: str, kind: Hashable) -> None:
        self.in_flight -= 1
        for counts, key in (
            (self._by_skill, skill),
            (self._by_caller, caller),
            (self._by_kind, kind),
        ):
            if left := counts.pop(key) - 1:
                counts[key] = left


def _extra_load(of_skill: int, of_caller: int, of_kind: int) -> float:
    """The extra weight of the calls in flight that resemble a new call.

    Calls of one kind count twice, and so stop at half of the limit. Those of one skill alone stop
    at two thirds, and those of one caller alone at four fifths.
    """
    if of_kind < _FEW:
        return (of_skill + of_caller) / 8
    return of_skill / 2 + of_caller / 4 + of_kind / 4
