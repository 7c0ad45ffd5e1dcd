"""Keeps what was worked out from the whole catalogue, until anything in it changes."""

from collections.abc import Callable, Hashable
from typing import Generic, Protocol, TypeVar

from cachetools import LRUCache

T = TypeVar("T")

# Each value is about the size of one listing.
_MOST_KEPT = 16


class Revised(Protocol):
    """In a gateway, the balancer."""

    revision: int


class Memo(Generic[T]):
    """For values that depend only on their key and on what raises the revision."""

    def __init__(self, source: Revised) -> None:
        self._source = source
        self._revision = source.revision
        self._values: LRUCache[Hashable, T] = LRUCache(_MOST_KEPT)

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if self._revision != self._source.revision:
            self._revision = self._source.revision
            self._values.clear()
        if key not in self._values:
            self._values[key] = make()
        return self._values[key]
