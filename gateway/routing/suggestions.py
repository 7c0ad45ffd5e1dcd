"""Which skills a caller may have meant by a name that is not one."""

from collections.abc import Iterable
from itertools import islice

from cachetools import LRUCache
from rapidfuzz import fuzz, process, utils

from skillway.discovery.snapshot import Snapshot
from skillway.gateway.access.identity import Patterns

_LONGEST_NAME = 64
_SHORTLIST = 12
_KEPT_AUDIENCES = 32


class Suggestions:
    """Keeps the names that each kind of caller may see, until the snapshot is replaced."""

    def __init__(self) -> None:
        self._snapshot: Snapshot | None = None
        self._names: LRUCache[tuple[str, bool], _Names] = LRUCache(_KEPT_AUDIENCES)

    def hint(self, snapshot: Snapshot, allowed: Patterns, skill: str, *, for_model: bool) -> str:
        """A sentence to follow a refusal, or nothing. It names only skills that are allowed."""
        if snapshot is not self._snapshot:
            self._snapshot = snapshot
            self._names.clear()
        audience = allowed.expression, for_model
        if audience not in self._names:
            self._names[audience] = _Names(
                name
                for name, view in snapshot.items()
                if name in allowed and not (for_model and view.internal)
            )
        near = self._names[audience].nearest(skill)
        return f" Did you mean {' or '.join(near)}?" if near else ""


class _Names:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = list(names)
        self._plain = list(map(utils.default_process, self._names))
        self._joined = "\n".join(self._plain)

    def nearest(self, skill: str) -> list[str]:
        """The scorer that knows about parts and word order is slow, so it gets a shortlist."""
        wanted = utils.default_process(skill[:_LONGEST_NAME])
        alike = process.extract(wanted, self._plain, scorer=fuzz.ratio, limit=_SHORTLIST)
        shortlist = {index for _, _, index in alike}
        # A short name is unlike a long one that it is part of.
        if wanted in self._joined:
            holders = (index for index, name in enumerate(self._plain) if wanted in name)
            shortlist.update(islice(holders, _SHORTLIST))
        choices = {index: self._plain[index] for index in sorted(shortlist)}
        near = process.extract(wanted, choices, scorer=fuzz.WRatio, score_cutoff=65, limit=3)
        return [self._names[index] for _, _, index in near]
