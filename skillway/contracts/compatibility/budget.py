"""Bounds the work of one comparison. It counts steps, not time, so all gateways agree."""

from collections.abc import Iterator
from contextlib import contextmanager

from skillway.contracts.compatibility.graph import UndecidableError

_MOST_STEPS = 300_000
_MOST_DEPTH = 120


class Budget:
    """Raises `UndecidableError` once a comparison has taken too many steps or gone too deep."""

    def __init__(self) -> None:
        self._steps = 0
        self._depth = 0

    def spend(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise UndecidableError("it is too large or has too many alternatives")

    @contextmanager
    def deeper(self) -> Iterator[None]:
        self.spend(3)
        self._depth += 1
        if self._depth > _MOST_DEPTH:
            raise UndecidableError("it nests too deeply")
        yield
        self._depth -= 1
