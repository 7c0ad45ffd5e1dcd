"""Finds a program on PATH, or installs conda-forge's build into the user's cache."""

import asyncio
import fcntl
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs

from skillway.contracts.errors import SkillwayError


def find_program(name: str, package: str | None = None) -> Path:
    found = shutil.which(name)
    return Path(found) if found else installed_program(name, package or name)


def installed_program(name: str, package: str) -> Path:
    """`package` may pin a version, as in `nodejs=22`."""
    cache = platformdirs.user_cache_path("skillway", ensure_exists=True)
    prefix = cache / re.sub(r"[^\w.]+", "-", package).strip("-")
    complete = prefix / ".complete"
    with (cache / f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"Installing {package} from conda-forge into {prefix} ...", file=sys.stderr)
            try:
                # Use a thread, since the caller may already be running an event loop.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(asyncio.run, _install(package, prefix)).result()
            except Exception as error:
                raise SkillwayError(
                    f"{name} is not on PATH, and conda-forge's build could not be installed "
                    f"({str(error).strip()}). Install {name} with your package manager."
                ) from None
            complete.touch()
    return prefix / "bin" / name


async def _install(package: str, prefix: Path) -> None:
    import rattler

    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [package], virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
