"""Chooses the few skills that a model is offered, and says how each got its place. No I/O."""

import heapq
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import chain, groupby, islice, repeat, zip_longest
from typing import NamedTuple, TypeVar

from skillway.contracts.contract import Contract, Effect

T = TypeVar("T")


class Source(Enum):
    """Why a skill was a candidate for a place."""

    SEARCH = auto()
    # The session called it, or an earlier message of the conversation matches it.
    IN_USE = auto()
    # The model called or found it during this answer, or `tool_choice` names it.
    ASKED_FOR = auto()
    # There were places left.
    FILLER = auto()


class Place(NamedTuple):
    """A skill on the shortlist."""

    name: str
    source: Source
    # The candidate that lacked context, if this skill took its place because it provides that.
    instead_of: str | None = None


class Providers:
    """Finds the skills that provide a name of the session's context."""

    def __init__(self, skills: Mapping[str, Contract]) -> None:
        self._skills = skills

    def of(self, keys: Iterable[str]) -> Iterator[str]:
        """Reads come first: to get a meeting's id, looking it up is likelier than creating one."""
        merged = heapq.merge(*(self._by_key.get(key, ()) for key in keys))
        return (name for (*_, name), _ in groupby(merged))

    @cached_property
    def _by_key(self) -> Mapping[str, list[tuple[bool, int, str]]]:
        by_key = defaultdict(list)
        for position, (name, contract) in enumerate(self._skills.items()):
            for key in contract.provides:
                by_key[key].append((contract.effect != Effect.READ, position, name))
        return {key: sorted(providers) for key, providers in by_key.items()}


def shortlist(
    skills: Mapping[str, Contract],
    found: Sequence[str],
    context: Collection[str],
    size: int,
    in_use: Sequence[str] = (),
) -> list[str]:
    """The names alone, of what `places` gives."""
    return [place.name for place in places(skills, found, context, size, in_use)]


def places(
    skills: Mapping[str, Contract],
    found: Sequence[str],
    context: Collection[str],
    size: int,
    in_use: Sequence[str] = (),
) -> list[Place]:
    """The shortlist among a caller's `skills`, for a search's results and a session's context.

    Skills in use take turns with those found, so that neither a follow-up nor a change of subject
    is left without its skill. Places that remain go to the other skills, by name.
    """
    wanted = interleaved([candidates(found, Source.SEARCH), candidates(in_use, Source.IN_USE)])
    fillers = candidates(skills, Source.FILLER)
    return list(islice(offerable(chain(wanted, fillers), skills, context), size))


def candidates(names: Iterable[str], source: Source) -> Iterator[Place]:
    return map(Place, names, repeat(source))


def interleaved(rankings: Iterable[Iterable[T]]) -> Iterator[T]:
    """The first of each ranking, then the second of each, and so on."""
    return (item for item in chain.from_iterable(zip_longest(*rankings)) if item is not None)


def lacking(contract: Contract, context: Collection[str]) -> list[str]:
    """The names that the skill requires and the session does not hold."""
    return [key for key in contract.requires if key not in context]


def offerable(
    wanted: Iterable[Place], skills: Mapping[str, Contract], context: Collection[str]
) -> Iterator[Place]:
    """Each candidate once. One that lacks context is replaced by the skills that provide it."""
    providers, seen, looked_up = Providers(skills), set[str](), set[str]()
    for candidate in wanted:
        waiting = deque([candidate])
        while waiting:
            place = waiting.popleft()
            if place.name in seen or place.name not in skills:
                continue
            seen.add(place.name)
            if needed := set(lacking(skills[place.name], context)):
                names = providers.of(needed - looked_up)
                waiting.extend(Place(name, place.source, place.name) for name in names)
                looked_up |= needed
            else:
                yield place
