"""The releases that today's code must upgrade from, and how to run their code."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tools.harness.processes import clean_environment

CHECKOUT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Release:
    commit: str
    store_revision: str


# Add each new release here. Every test in this folder runs against each of them.
RELEASES = [Release("e97064a", store_revision="0001")]


@dataclass(frozen=True)
class Source:
    """A source tree, which this interpreter runs in place of the installed package."""

    folder: Path

    @property
    def environment(self):
        return {"PYTHONPATH": str(self.folder)}

    def python(self, *arguments):
        command = [sys.executable, "-P", *arguments]
        environment = clean_environment() | self.environment
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout


def extract(release, folder):
    """Skips the test if this checkout does not have the release."""
    if not shutil.which("git"):
        pytest.skip(f"git is needed to extract release {release.commit}.")
    git = ["git", "-C", CHECKOUT]
    found = subprocess.run([*git, "cat-file", "-e", f"{release.commit}^{{commit}}"], check=False)
    if found.returncode != 0:
        pytest.skip(f"Release {release.commit} is not in this checkout. Use a full git clone.")
    archive = subprocess.check_output([*git, "archive", release.commit])
    subprocess.run(["tar", "-x", "-f", "-", "-C", folder], input=archive, check=True)
    return Source(folder.resolve())
