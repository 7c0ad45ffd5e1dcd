"""Bounds the calls in flight, so that one slow skill cannot take the whole gateway."""

from skillway.contracts.errors import TRY_AGAIN, Code, Refusal, Stage


class Admission:
    def __init__(self) -> None:
        self.in_flight = 0
        self._by_skill: dict[str, int] = {}

    def enter(self, skill: str, limit: int) -> None:
        own = self._by_skill.get(skill, 0)
        # A skill may hold half of what the others leave, so that two slow ones leave room too.
        if 2 * own >= limit - (self.in_flight - own):
            raise Refusal(
                Code.OVERLOADED,
                Stage.ROUTE,
                f"{skill} is too busy: it has its share of limits.calls_in_flight ({limit}).",
                advice=TRY_AGAIN,
                retryable=True,
            )
        self._by_skill[skill] = own + 1
        self.in_flight += 1

    def leave(self, skill: str) -> None:
        self.in_flight -= 1
        if left := self._by_skill.pop(skill) - 1:
            self._by_skill[skill] = left
