"""Routes in Consul's KV store: written by compare-and-set, the latest revisions kept as history.

One transaction holds only a few dozen routes. A larger change is written as one compressed batch.
Every reader merges the batch with the routes' own keys, and gateways then copy it to those keys.
Each change also updates `edits/latest` by compare-and-set, so a batch fails if any route has
changed since it was read.
"""

import contextlib
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from skillway.contracts import documents
from skillway.contracts.route import Route
from skillway.discovery.connection import OPERATIONS_PER_TRANSACTION, Connection, Entry

# A route takes two operations: one for its own key and one for its history.
_ROUTES_PER_WRITE = OPERATIONS_PER_TRANSACTION // 2 - 1
# A transaction may be 512 KiB, and holds each route twice in base64.
_BYTES_PER_WRITE = 150_000
_MOST_READ_SINGLY = 3
# Older revisions are kept only in the audit log.
HISTORY_REVISIONS = 100


@dataclass(frozen=True, slots=True)
class StoredRoute:
    """What Consul holds for a skill. The default stands for a key that does not exist."""

    route: Route | None = None
    index: int = 0
    problem: documents.Unreadable | None = None

    @property
    def writable(self) -> bool:
        return not isinstance(self.problem, documents.NewerFormat)


@dataclass(frozen=True, slots=True)
class Reading:
    """The routes that a change is based on. The change fails if any route has changed since."""

    edit_index: int
    stored: Mapping[str, StoredRoute]
    batch: Sequence[Route]


def in_transactions(writes: Iterable[tuple[Route, int]]) -> list[list[tuple[Route, int]]]:
    """Groups routes, each with its key's index, so that each group fits in one transaction."""
    groups: list[list[tuple[Route, int]]] = []
    room = 0
    for write in writes:
        size = len(documents.encode_route(write[0]))
        if size > room or len(groups[-1]) == _ROUTES_PER_WRITE:
            groups.append([])
            room = _BYTES_PER_WRITE
        groups[-1].append(write)
        room -= size
    return groups


class RouteStore:
    """Reads and writes one mesh's routes and their history."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._mesh = connection.mesh
        self.prefix = self._mesh.prefix("routes")
        self.batch_key = self.prefix + ".batch"
        self._edit_key = self._mesh.key("edits", "latest")

    def skill_of(self, entry: Entry) -> str | None:
        skill = entry.key.removeprefix(self.prefix).partition("/")[0]
        return skill if entry.key == self._key(skill) else None

    def parse(self, skill: str, entry: Entry) -> StoredRoute:
        try:
            route = documents.decode_route(entry.value)
            if route.skill != skill:
                raise documents.Unreadable(f"it is that of {route.skill}")
        except documents.Unreadable as problem:
            return StoredRoute(None, entry.index, problem)
        return StoredRoute(route, entry.index)

    async def read(self, skill: str) -> StoredRoute:
        entry = await self._connection.get(self._key(skill))
        return self.parse(skill, entry) if entry else StoredRoute()

    def parse_batch(self, entry: Entry | None) -> list[Route]:
        with contextlib.suppress(documents.Unreadable, zlib.error):
            if entry:
                lines = zlib.decompress(documents.decode("batch", entry.value, bytes)).splitlines()
                return [documents.decode_route(line) for line in lines]
        return []

    async def read_for_change(self, skills: Collection[str]) -> Reading:
        edit = await self._connection.get(self._edit_key)
        batch = self.parse_batch(await self._connection.get(self.batch_key))
        if len(skills) <= _MOST_READ_SINGLY:
            stored = {skill: await self.read(skill) for skill in sorted(skills)}
        else:
            entries = await self._connection.entries(self.prefix)
            found = {skill: self.parse(skill, e) for e in entries if (skill := self.skill_of(e))}
            stored = dict.fromkeys(skills, StoredRoute()) | found
        return Reading(edit.index if edit else 0, stored, batch)

    async def change(self, routes: Sequence[Route], reading: Reading) -> bool:
        """Stores all the routes or none. Returns False if another change has come first."""
        edit = self._edit_key, documents.encode("edit", routes[0].change.at), reading.edit_index
        if len(in_transactions([(route, 0) for route in routes])) == 1:
            return await self.write([(r, reading.stored[r.skill].index) for r in routes], edit)
        uncopied = (
            route
            for route in reading.batch
            if not (own := reading.stored.get(route.skill, StoredRoute()).route)
            or route.outranks(own)
        )
        batch = {route.skill: route for route in (*uncopied, *routes)}
        packed = zlib.compress(b"\n".join(map(documents.encode_route, batch.values())))
        document = documents.encode("batch", packed)
        return await self._connection.put_together([edit, (self.batch_key, document, None)])

    async def write(
        self, routes: Sequence[tuple[Route, int]], *more: tuple[str, bytes, int]
    ) -> bool:
        """Store each route if its key is still at the given index. All are stored, or none."""
        writes: list[tuple[str, bytes, int | None]] = [*more]
        for route, index in routes:
            document = documents.encode_route(route)
            history_key = self._mesh.key("history", route.skill, f"{route.revision:010}")
            writes += [(self._key(route.skill), document, index), (history_key, document, None)]
        return await self._connection.put_together(writes)

    async def history(self, skill: str) -> list[Route]:
        """The latest `HISTORY_REVISIONS`, oldest first."""
        kept = set((await self._history_keys(skill))[-HISTORY_REVISIONS:])
        routes = []
        # Without its last two digits, a key is the prefix of a hundred revisions.
        for prefix in sorted({key[:-2] for key in kept}):
            for entry in await self._connection.entries(prefix):
                if entry.key in kept:
                    with contextlib.suppress(documents.Unreadable):
                        routes.append(documents.decode_route(entry.value))
        return routes

    async def prune_history(self, latest: Route) -> None:
        if latest.revision > HISTORY_REVISIONS:
            keys = await self._history_keys(latest.skill)
            await self._connection.delete_each(keys[:-HISTORY_REVISIONS])

    async def _history_keys(self, skill: str) -> list[str]:
        return await self._connection.keys(self._mesh.prefix("history", skill))

    def _key(self, skill: str) -> str:
        return self._mesh.key("routes", skill, "current")
