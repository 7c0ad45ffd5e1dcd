"""Counts how each stand-in's calls have gone, and shares the counts through Consul."""

import contextlib
from dataclasses import dataclass

from skillway.contracts import documents
from skillway.discovery.count_store import CountStore
from skillway.gateway.calls.outcome import Blame
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.routing.router import Router


@dataclass(slots=True)
class _Counts:
    version: str
    replaces: str
    answers: int = 0
    faults: int = 0


class StandInCounts:
    """Tells `Deploys` whether a stand-in has only faulted, over all gateways."""

    def __init__(self, store: CountStore, router: Router) -> None:
        self._router = router
        self._store = store
        self._counts: dict[str, _Counts] = {}
        self._unpublished: set[str] = set()

    def observe(self, record: CallRecord) -> None:
        skill, plan = record.call.skill, record.plan
        stand_in = self._router.stand_in(skill)
        if stand_in is None or plan is None or plan.draw.named:
            return
        pair = stand_in.contract.version, stand_in.replaces.version
        counts = self._counts.get(skill)
        if counts is None or (counts.version, counts.replaces) != pair:
            counts = self._counts[skill] = _Counts(*pair)
        for attempt in record.attempts:
            if attempt.contract is stand_in.contract:
                counts.answers += attempt.answered
                counts.faults += attempt.blame in (Blame.INSTANCE, Blame.VERSION)
        self._unpublished.add(skill)

    async def publish(self) -> None:
        for skill in sorted(self._unpublished & self._counts.keys()):
            document = documents.encode("stand_in", self._counts[skill])
            await self._store.publish(skill, document)
            # More calls may have ended meanwhile.
            if document == documents.encode("stand_in", self._counts.get(skill)):
                self._unpublished.discard(skill)

    async def only_faults(self, skill: str, version: str, replaces: str) -> bool:
        """Whether the version has had calls on any gateway, and every one of them has faulted."""
        found = [self._counts[skill]] if skill in self._counts else []
        for document in await self._store.of_others(skill):
            with contextlib.suppress(documents.Unreadable):
                found.append(documents.decode("stand_in", document, _Counts))
        own = [c for c in found if (c.version, c.replaces) == (version, replaces)]
        return any(c.faults for c in own) and not any(c.answers for c in own)

    async def clear(self, skill: str) -> None:
        self._counts.pop(skill, None)
        await self._store.clear(skill)
