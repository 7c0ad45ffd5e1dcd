"""Compares contracts before any traffic moves: two versions, or a new one with what is live."""

import asyncio
from typing import Annotated, Literal, NotRequired, TypedDict

from msgspec import Meta

from skillway.contracts.builds import broken_build
from skillway.contracts.compatibility import differences
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Refusal
from skillway.contracts.route import Route
from skillway.contracts.versions import major_of
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.identity import Identity
from skillway.gateway.control.operations import Operations

_Verdict = Literal["new", "unchanged", "compatible", "breaking", "clash"]


class Difference(TypedDict):
    path: str
    reason: str
    text: str
    breaking: bool
    dependants: list[str]


class Comparison(TypedDict):
    """How two contracts of a skill differ."""

    skill: str
    old: Annotated[str | None, Meta(description="Null for a skill that is new.")]
    new: str
    breaking: bool
    differences: list[Difference]
    verdict: NotRequired[Annotated[_Verdict, Meta(description="Only a check has it.")]]


class Review:
    """Answers `skillway diff` and `skillway check`. It stores nothing."""

    def __init__(self, operations: Operations, catalogue: Catalogue) -> None:
        self._operations = operations
        self._catalogue = catalogue

    async def diff(self, by: Identity, skill: str, old: str, new: str) -> Comparison:
        contract = self._operations.contract
        return await self._compared(by, await contract(skill, old), await contract(skill, new))

    async def check(self, by: Identity, new: Contract) -> Comparison:
        registered = await self._registered(new)
        route = self._catalogue.routes.get(new.name)
        if registered and registered != new:
            return await self._compared(by, registered, new) | {"verdict": "clash"}
        if not registered and (broken := await self._broken_build(new, route)):
            return await self._compared(by, broken, new) | {"verdict": "clash"}
        if route is None:
            return await self._compared(by, new, new) | {"old": None, "verdict": "new"}
        live = await self._operations.contract(new.name, _serving(route, new.version))
        compared = await self._compared(by, live, new)
        verdict: _Verdict = "breaking" if compared["breaking"] else "compatible"
        return compared | {"verdict": "unchanged" if live == new else verdict}

    async def _broken_build(self, new: Contract, route: Route | None) -> Contract | None:
        abandoned = route.abandoned if route else ()
        others = [c for c in self._catalogue.contracts_of(new.name) if c.version not in abandoned]
        return await asyncio.to_thread(broken_build, new, others)

    async def _registered(self, new: Contract) -> Contract | None:
        try:
            return await self._operations.contract(new.name, new.version)
        except Refusal as refusal:
            if refusal.failure.code is not Code.UNKNOWN_SKILL:
                raise
            return None

    async def _compared(self, by: Identity, old: Contract, new: Contract) -> Comparison:
        # The largest contracts take a second, which calls must not wait for.
        found = await asyncio.to_thread(differences, old, new)
        breaking = any(difference.breaking for difference in found)
        hit = self._operations.dependants(by, old.name, major_of(old.version)) if breaking else []
        return {
            "skill": old.name,
            "old": old.version,
            "new": new.version,
            "breaking": breaking,
            "differences": [
                {
                    "path": difference.path,
                    "reason": difference.reason,
                    "text": str(difference),
                    "breaking": difference.breaking,
                    "dependants": hit if difference.breaking else [],
                }
                for difference in found
            ],
        }


def _serving(route: Route, version: str) -> str:
    """The version whose callers `version` would get. An older major has its own callers."""
    if version == route.stable or version in route.former:
        return version
    same_major = [v for v in route.former if major_of(v) == major_of(version)]
    is_older = int(major_of(version)) < int(major_of(route.stable))
    return same_major[-1] if is_older and same_major else route.stable
