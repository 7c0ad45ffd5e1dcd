"""Caches values derived from the catalogue, until the catalogue changes."""

from collections.abc import Callable, Hashable
from typing import Generic, Protocol, TypeVar

from cachetools import LRUCache

from skillway.contracts.limits import KIB, MIB

T = TypeVar("T")

MOST_BYTES = 32 * MIB
# This many values fit whatever their size, so that even a huge catalogue's listing is cached.
FEWEST_KEPT = 16
# Counted for each key, so that empty values are bounded too.
_ENTRY_BYTES = 4 * KIB


class Revised(Protocol):
    """Anything with a revision number. In a gateway, this is the balancer."""

    revision: int


class Memo(Generic[T]):
    """A cache that is emptied whenever its source's revision changes.

    The key is usually a caller's set of skills. Callers share the value itself, so one may be a
    container that they fill later. What they add after the revision has changed is never served
    from here, since the container has been dropped by then.

    `size` estimates a value's bytes. Beyond `MOST_BYTES`, the least recently used values go.
    A memo with only one key needs no `size`.
    """

    def __init__(self, source: Revised, size: Callable[[T], int] = lambda _: 0) -> None:
        self._source = source
        self._revision = source.revision
        self._values: LRUCache[Hashable, T] = LRUCache(
            MOST_BYTES, lambda value: min(_ENTRY_BYTES + size(value), MOST_BYTES // FEWEST_KEPT)
        )

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if self._revision != self._source.revision:
            self._revision = self._source.revision
            self._values.clear()
        if key not in self._values:
            self._values[key] = make()
        return self._values[key]

    def resize(self, key: Hashable) -> None:
        """Measures a value again after it has been filled."""
        if key in self._values:
            self._values[key] = self._values.pop(key)
