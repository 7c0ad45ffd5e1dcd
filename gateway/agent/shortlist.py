"""Chooses the few skills that a model is offered: by rules first, then by search."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest

from skillway.contracts.contract import Contract


def shortlist(
    skills: Mapping[str, Contract],
    found: Sequence[str],
    context: Collection[str],
    size: int,
    in_use: Sequence[str] = (),
) -> list[str]:
    """`skills` are the caller's, `found` is the search's order, `context` what the session holds.

    Skills in use take turns with those found, so that neither a follow-up nor a change of subject
    is left without its skill. Places that remain go to the other skills, by name.
    """
    wanted = chain(interleaved([found, in_use]), skills)
    return list(islice(offerable(wanted, skills, context), size))


def interleaved(rankings: Iterable[Sequence[str]]) -> list[str]:
    names = chain.from_iterable(zip_longest(*rankings))
    return [name for name in dict.fromkeys(names) if name is not None]


def lacking(contract: Contract, context: Collection[str]) -> list[str]:
    return [key for key in contract.requires if key not in context]


def offerable(
    wanted: Iterable[str], skills: Mapping[str, Contract], context: Collection[str]
) -> Iterator[str]:
    """A skill that lacks context gives its place to those that provide it."""
    seen: set[str] = set()
    for first in wanted:
        waiting = [first]
        while waiting:
            name = waiting.pop(0)
            if name in seen or name not in skills:
                continue
            seen.add(name)
            if needed := set(lacking(skills[name], context)):
                providers = [c for c in skills.values() if needed.intersection(c.provides)]
                # Looking a meeting up is a likelier way to its id than creating one.
                providers.sort(key=lambda provider: provider.effect != "read")
                waiting += [provider.name for provider in providers]
            else:
                yield name
