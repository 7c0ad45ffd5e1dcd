"""Finds a rollout by its id, or by the name of one of its skills."""

import re
from collections.abc import Callable
from typing import Any

from skillway.cli.api import ApiError, skill_path
from skillway.contracts.errors import SkillwayError

_ID = re.compile(r"[0-9a-f]{12}")


def request(which: str, send: Callable[[str], Any]) -> Any:
    """Calls `send` with the rollout's path, and gives its answer."""
    if "*" in which:
        raise SkillwayError(
            f"{which} is a pattern. Name one of the rollout's skills, or give its id, which "
            "`skillway rollout list` shows."
        )
    if not _ID.fullmatch(which):
        return send(skill_path(which, "rollout"))
    try:
        return send(f"/v1/rollouts/{which}")
    except ApiError as by_id:
        # A skill's name can look like an id, unless it starts with a digit.
        if by_id.code != "not_found" or which[0].isdigit():
            raise
        try:
            return send(skill_path(which, "rollout"))
        except ApiError as by_name:
            raise (by_id if by_name.code in ("unknown_skill", "forbidden") else by_name) from None
