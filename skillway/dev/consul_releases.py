"""Settings that later releases of Consul need, and that earlier ones refuse as unknown."""

import re
import subprocess
from pathlib import Path
from typing import Any

from semver import Version

from skillway.contracts.errors import SkillwayError


def release_of(program: Path) -> Version:
    said = subprocess.run([program, "version"], capture_output=True, text=True, check=False)
    found = re.search(r"^Consul v(\d+\.\d+\.\d+)", said.stdout, re.MULTILINE)
    if not found:
        raise SkillwayError(
            f"`{program} version` names no release of Consul. Repair it, or take it off PATH."
        )
    return Version.parse(found[1])


def settings_for(release: Version) -> dict[str, Any]:
    """For a server that shares its host with others, and may be off for a long time."""
    settings: dict[str, Any] = {}
    if release >= Version(1, 14, 0):
        # Otherwise every server would try to listen on port 8503.
        settings["ports"] = {"grpc_tls": -1}
    if release >= Version(1, 15, 3):
        # By default, a server that has been off for a week refuses to start.
        settings["server_rejoin_age_max"] = "87600h"
    return settings
