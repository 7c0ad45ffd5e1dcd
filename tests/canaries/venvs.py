"""Python packages that cannot share our environment, installed once into the user's cache."""

import fcntl
import hashlib
import subprocess
import sys

import platformdirs


def python_with(*pinned):
    """The interpreter of a virtual environment with these, each given as NAME==VERSION."""
    name = hashlib.sha256(" ".join(sorted(pinned)).encode()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("skillway") / f"venv-{name}"
    folder.mkdir(parents=True, exist_ok=True)
    uv, python = (sys.executable, "-m", "uv", "--quiet"), folder / "venv/bin/python"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            subprocess.run(
                [*uv, "venv", "--clear", "-p", sys.executable, folder / "venv"], check=True
            )
            subprocess.run([*uv, "pip", "install", "-p", python, *pinned], check=True)
            (folder / "complete").touch()
    return python
