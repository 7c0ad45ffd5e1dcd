"""The source trees that are compared: this checkout, and another commit."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tools.harness.processes import clean_environment

ROOT = Path(__file__).resolve().parents[2]
_PROBE = """
import dataclasses, json
import skillway.client, skillway.gateway, skillway.skill_services
from skillway.contracts.limits import Limits
files = [part.__file__ for part in (skillway.client, skillway.gateway, skillway.skill_services)]
print(json.dumps([files, [field.name for field in dataclasses.fields(Limits)]]))
"""


@dataclass(frozen=True)
class Tree:
    name: str
    # With these variables, a process imports `skillway` from this tree.
    environment: dict[str, str]
    # The names that its config accepts under `limits`.
    limits: frozenset[str]


def this_tree() -> Tree:
    return _probed("This", ROOT)


def extracted(commit: str, folder: Path) -> Tree:
    """Leaves out that commit's benchmarks, so that both trees are driven by the same code."""
    verify = ["git", "-C", str(ROOT), "rev-parse", "--verify", "--quiet", f"{commit}^{{commit}}"]
    if subprocess.run(verify, capture_output=True, check=False).returncode:
        sys.exit(f"--against: this repository has no commit, branch or tag {commit!r}.")
    folder.mkdir()
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit, ".", ":!benchmarks"])
    subprocess.run(["tar", "-x", "-f", "-", "-C", folder], input=archive, check=True)
    return _probed(commit, folder.resolve())


def _probed(name: str, root: Path) -> Tree:
    environment = {"PYTHONPATH": f"{root}:{ROOT}"}
    command = [sys.executable, "-P", "-c", _PROBE]
    files, limits = json.loads(
        subprocess.check_output(command, env=clean_environment() | environment)
    )
    if strays := [file for file in files if not Path(file).is_relative_to(root)]:
        sys.exit(f"The processes of {name} would import {strays[0]}, which is not in {root}.")
    return Tree(name, environment, frozenset(limits))
