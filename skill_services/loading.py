"""Finds the skills in a file, a folder or a module."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from types import ModuleType
from typing import Any

from skillway.authoring.definition import Skill
from skillway.authoring.lifespans import Lifespan
from skillway.contracts.errors import SkillwayError
from skillway.contracts.versions import base_of
from skillway.skill_services.importing import import_all


@dataclass(frozen=True, slots=True)
class Service:
    """Skills of one module, with its `ready` and a `lifespan` that other modules may share."""

    source: str
    skills: tuple[Skill, ...]
    lifespan: Lifespan | None = None
    ready: Callable[..., Any] | None = None


def load_services(targets: Iterable[str], only: Sequence[str] = ()) -> list[Service]:
    """`only` holds patterns of names, each with an optional version: `get_*` or `pay@2.0.0`."""
    targets = list(targets)
    found = [_service(module) for module in import_all(targets)]
    services = [part for each in _without_repeats(found) for part in _with_lifespans(each, found)]
    if not services:
        raise SkillwayError(
            f"No skill in {', '.join(targets)}. Mark a function with @skill(version=...), or list "
            "Skill objects in `skills`."
        )
    return select(services, only)


def select(services: Sequence[Service], only: Sequence[str]) -> list[Service]:
    def matches(skill: Skill, pattern: str) -> bool:
        name, _, version = pattern.partition("@")
        own = skill.contract.version
        return fnmatchcase(skill.contract.name, name) and version in ("", own, base_of(own))

    everything = [skill for service in services for skill in service.skills]
    for pattern in only:
        if not any(matches(skill, pattern) for skill in everything):
            names = ", ".join(sorted({skill.contract.name for skill in everything})[:20])
            raise SkillwayError(f"--only {pattern} matches no skill. There are: {names}.")
    chosen = {s for s in everything if not only or any(matches(s, pattern) for pattern in only)}
    narrowed = (replace(s, skills=tuple(k for k in s.skills if k in chosen)) for s in services)
    return [service for service in narrowed if service.skills]


def _service(module: ModuleType) -> Service:
    source = str(module.__file__ or module.__name__)
    found = [value for value in _members(module) if isinstance(value, Skill)]
    for name, value in vars(module).items():
        if inspect.isfunction(value) and isinstance(vars(value).get("__wrapped__"), Skill):
            raise SkillwayError(f"In {source}, put @skill above the other decorators of {name}.")
    listed = vars(module).get("skills")
    for item in listed if isinstance(listed, list | tuple) else ():
        if not isinstance(item, Skill):
            raise SkillwayError(f"`skills` in {source} holds {item!r}, which is not a Skill.")
        found.append(item)
    lifespan, ready = _hook(module, "lifespan"), _hook(module, "ready")
    return Service(source, tuple(dict.fromkeys(found)), lifespan, ready)


def _members(module: ModuleType) -> Iterator[Any]:
    """Its values, and the static methods of the classes that it defines."""
    for value in vars(module).values():
        yield value
        if inspect.isclass(value) and value.__module__ == module.__name__:
            for member in vars(value).values():
                yield member.__func__ if isinstance(member, staticmethod) else member


def _hook(module: ModuleType, name: str) -> Callable[..., Any] | None:
    hook = vars(module).get(name)
    return hook if callable(hook) and not isinstance(hook, Skill) else None


def _with_lifespans(service: Service, modules: list[Service]) -> list[Service]:
    """Groups skills by lifespan. If their module has none, each gets that of another module.

    That is the module that defines the skill, or else one that imports it.
    """
    if service.lifespan:
        return [service]
    groups: dict[Lifespan | None, list[Skill]] = {}
    for skill in service.skills:
        home = sys.modules.get(skill.__module__)
        is_home = home is not None and any(member is skill for member in _members(home))
        lifespan = _hook(home, "lifespan") if home and is_home else None
        # A lifespan with a parameter belongs to a web app that happens to share the module.
        if lifespan and inspect.signature(lifespan).parameters:
            lifespan = None
        offered = {each.lifespan for each in modules if each.lifespan and skill in each.skills}
        # If several importing modules have a lifespan, the choice is ambiguous, so use none.
        if lifespan is None and len(offered) == 1:
            lifespan = offered.pop()
        groups.setdefault(lifespan, []).append(skill)
    return [replace(service, skills=tuple(own), lifespan=key) for key, own in groups.items()]


def _without_repeats(services: list[Service]) -> list[Service]:
    """A skill that one module imports from another belongs to the one that defines it."""
    owners: dict[str, tuple[Skill, Service]] = {}
    for service in services:
        for skill in service.skills:
            first, owner = owners.setdefault(str(skill.contract), (skill, service))
            if first is not skill:
                raise SkillwayError(
                    f"{skill.contract} is defined twice, in {owner.source} and {service.source}. "
                    "Remove one, or raise its version."
                )
            if getattr(sys.modules.get(skill.__module__), "__file__", None) == service.source:
                owners[str(skill.contract)] = skill, service
    kept = (
        replace(s, skills=tuple(k for k in s.skills if owners[str(k.contract)][1] is s))
        for s in services
    )
    return [service for service in kept if service.skills]
