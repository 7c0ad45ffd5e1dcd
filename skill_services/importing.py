"""Imports authors' files, folders and modules into this process."""

import ast
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import skillway
from skillway.contracts.errors import SkillwayError

_SKIPPED_FOLDERS = ("node_modules", "site-packages", "tests", "venv", "build")
_SKIPPED_FILES = ("test_*.py", "*_test.py", "conftest.py", "setup.py")


def import_all(targets: Iterable[str]) -> list[ModuleType]:
    modules = [module for target in targets for module in _modules(target)]
    _refuse_shared_names(modules)
    return modules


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
        # An entry may be None, which is how a library blocks an import.
        if getattr(module, "__dict__", {}).get("__file__") == str(path):
            return module
    # A file inside a package is imported under its full name, so that relative imports work.
    root = _root_of(path)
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


def _root_of(path: Path) -> Path:
    return next(parent for parent in path.parents if not (parent / "__init__.py").exists())


def _refuse_shared_names(modules: Sequence[ModuleType]) -> None:
    """Refuses two folders with a module of one name, as one would get the other's code."""
    files = [Path(module.__file__) for module in modules if module.__file__]
    roots = {str(_root_of(file)) for file in files}
    for file in files if len(roots) > 1 else ():
        for name in _imported_names(file):
            found = (PathFinder.find_spec(name, [root]) for root in sorted(roots))
            if len(twins := [spec.origin for spec in found if spec and spec.origin]) > 1:
                raise SkillwayError(
                    f"{file} imports {name}, which could be {' or '.join(twins)}. Rename one, or "
                    "serve each folder in a process of its own."
                )


def _imported_names(file: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _import(source: str, load: Callable[[], Any]) -> Any:
    try:
        return load()
    except (Exception, SystemExit) as error:
        raise SkillwayError(f"Cannot import {source}:\n{authors_traceback(error)}") from None


def authors_traceback(error: BaseException) -> str:
    """The error with its author's own frames, and none of ours."""
    ours = (str(Path(skillway.__file__).parent), str(Path(__file__).parent), "<")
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
