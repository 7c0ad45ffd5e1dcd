"""npm packages that tests run, installed once into the user's cache."""

import fcntl
import hashlib
import os
import subprocess

import platformdirs

from tests.support.programs import program


def node():
    return program("node", "nodejs=22")


def node_modules(*pinned):
    """The node_modules folder that holds these packages, each given as NAME@VERSION."""
    name = hashlib.sha256(" ".join(sorted(pinned)).encode()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("skillway") / f"npm-{name}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            options = ["--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund"]
            path = {"PATH": f"{node().parent}{os.pathsep}{os.environ['PATH']}"}
            command = [node().with_name("npm"), "install", *options, *pinned]
            subprocess.run(command, env=os.environ | path, check=True)
            (folder / "complete").touch()
    return folder / "node_modules"
