"""The result of one search."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from numpy import float32, intp
    from numpy.typing import NDArray


class Match(NamedTuple):
    """One skill that a search has found."""

    name: str
    score: float
    # One of the skill's keywords is in the query, which puts it ahead whatever its score.
    by_keyword: bool


@dataclass(frozen=True, slots=True)
class Ranking:
    """Every skill of the catalogue that matches a query, the best first.

    It holds arrays, so that a search over a large catalogue builds no object for each skill.
    """

    _names: Sequence[str] = ()
    # The matches, as positions in `_names`, and their scores in the same order.
    _order: "NDArray[intp] | None" = None
    _scores: "NDArray[float32] | None" = None
    # This many of the first matches were found by a keyword.
    _by_keyword: int = 0

    def best(self, among: Container[str], most: int | None = None) -> list[str]:
        """The names of the best matches among these skills."""
        return list(islice(filter(among.__contains__, self._ranked_names()), most))

    def matches(self) -> Iterator[Match]:
        scores = [] if self._scores is None else self._scores.tolist()
        for place, (name, score) in enumerate(zip(self._ranked_names(), scores, strict=True)):
            yield Match(name, score, place < self._by_keyword)

    def _ranked_names(self) -> Iterator[str]:
        return map(self._names.__getitem__, [] if self._order is None else self._order.tolist())
