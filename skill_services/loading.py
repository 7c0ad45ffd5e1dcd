"""Finds the skills in a file, a folder or a module."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from types import ModuleType
from typing import Any

import skillway
from skillway.authoring.definition import Skill
from skillway.contracts.errors import SkillwayError

_SKIPPED_FOLDERS = ("node_modules", "site-packages", "tests", "venv", "build")
_SKIPPED_FILES = ("test_*.py", "*_test.py", "conftest.py", "setup.py")


@dataclass(frozen=True, slots=True)
class Service:
    """The skills of one module, which share its `lifespan` and `ready`."""

    source: str
    skills: tuple[Skill, ...]
    lifespan: Callable[[], AbstractAsyncContextManager[Any]] | None = None
    ready: Callable[..., Any] | None = None


def load_services(targets: Iterable[str], only: Sequence[str] = ()) -> list[Service]:
    """`only` holds patterns of names, each with an optional version: `get_*` or `pay@2.0.0`."""
    targets = list(targets)
    modules = [module for target in targets for module in _modules(target)]
    services = _without_repeats([_service(module) for module in modules])
    if not services:
        raise SkillwayError(
            f"No skill in {', '.join(targets)}. Mark a function with @skill(version=...), or list "
            "Skill objects in `skills`."
        )
    return select(services, only)


def select(services: Sequence[Service], only: Sequence[str]) -> list[Service]:
    def matches(skill: Skill, pattern: str) -> bool:
        name, _, version = pattern.partition("@")
        return fnmatchcase(skill.contract.name, name) and version in ("", skill.contract.version)

    everything = [skill for service in services for skill in service.skills]
    for pattern in only:
        if not any(matches(skill, pattern) for skill in everything):
            names = ", ".join(sorted({skill.contract.name for skill in everything})[:20])
            raise SkillwayError(f"--only {pattern} matches no skill. There are: {names}.")
    chosen = {s for s in everything if not only or any(matches(s, pattern) for pattern in only)}
    narrowed = (replace(s, skills=tuple(k for k in s.skills if k in chosen)) for s in services)
    return [service for service in narrowed if service.skills]


def skill_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(("_", ".")):
            continue
        if path.is_dir():
            if path.name not in _SKIPPED_FOLDERS and not (path / "pyvenv.cfg").exists():
                yield from skill_files(path)
        elif path.suffix == ".py" and not any(map(path.match, _SKIPPED_FILES)):
            yield path


def _modules(target: str) -> list[ModuleType]:
    path = Path(target)
    if path.is_dir():
        return [_import_file(file) for file in skill_files(path)]
    if path.is_file():
        return [_import_file(path)]
    if path.suffix == ".py" or not all(part.isidentifier() for part in target.split(".")):
        raise SkillwayError(f"There is no file or folder {target}.")
    sys.path.append(str(Path.cwd()))
    return [_import(target, lambda: importlib.import_module(target))]


def _import_file(path: Path) -> ModuleType:
    path = path.resolve()
    for module in list(sys.modules.values()):
        if vars(module).get("__file__") == str(path):
            return module
    # A file inside a package is imported under its full name, so that relative imports work.
    root = next(parent for parent in path.parents if not (parent / "__init__.py").exists())
    name = ".".join(path.relative_to(root).with_suffix("").parts)
    # Appended, so that a skill file named `email.py` does not hide the standard module.
    if str(root) not in sys.path:
        sys.path.append(str(root))
    if root == path.parent and (name in sys.modules or name in sys.stdlib_module_names):
        name = f"skill_file_{len(sys.modules)}_{name}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise SkillwayError(f"{path} is not a Python file. For another language, use `register`.")
    loader, module = spec.loader, importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    _import(str(path), lambda: loader.exec_module(module))
    return module


def _import(source: str, load: Callable[[], Any]) -> Any:
    try:
        return load()
    except (Exception, SystemExit) as error:
        raise SkillwayError(f"Cannot import {source}:\n{authors_traceback(error)}") from None


def authors_traceback(error: BaseException) -> str:
    """The error with its author's own frames, and none of ours."""
    ours = (str(Path(skillway.__file__).parent), str(Path(__file__).parent), "<frozen")
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(ours) and "importlib" not in frame.filename
    ]
    if isinstance(error, SkillwayError):
        cause = [str(error)]
    else:
        cause = traceback.format_exception_only(error)
    return "".join(traceback.format_list(frames[-3:]) + cause).rstrip()


def _service(module: ModuleType) -> Service:
    source = str(module.__file__ or module.__name__)
    found = [value for value in vars(module).values() if isinstance(value, Skill)]
    listed = vars(module).get("skills")
    for item in listed if isinstance(listed, list | tuple) else ():
        if not isinstance(item, Skill):
            raise SkillwayError(f"`skills` in {source} holds {item!r}, which is not a Skill.")
        found.append(item)
    hooks = (vars(module).get(name) for name in ("lifespan", "ready"))
    lifespan, ready = (h if callable(h) and not isinstance(h, Skill) else None for h in hooks)
    return Service(source, tuple(dict.fromkeys(found)), lifespan, ready)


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
