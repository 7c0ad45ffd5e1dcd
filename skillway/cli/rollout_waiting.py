"""Polls a gateway for a rollout's progress, through restarts of that gateway."""

import sys
import time
from collections.abc import Iterator
from typing import Any

from skillway.cli.api import Api, ApiError, skill_path
from skillway.contracts.errors import SkillwayError

_POLL_SECONDS = 0.5
_PASSING_CODES = ("unavailable", "overloaded", "rate_limited")


def for_instances(api: Api, name: str, version: str, timeout: float) -> None:
    give_up, told = time.monotonic() + timeout, False
    if version in _get(api, skill_path(name, "route"), timeout)["retired"]:
        raise SkillwayError(f"{name} {version} is retired. Enable it to bring it back.")
    while not any(
        instance["healthy"]
        for listed in _get(api, skill_path(name), timeout)["versions"]
        if listed["version"] == version
        for instance in listed["instances"]
    ):
        if time.monotonic() > give_up:
            raise SkillwayError(
                f"{name} {version} has had no healthy instance for {timeout:g} s (--patience). "
                "Look at its log, and at `skillway skills`."
            )
        if not told:
            print(f"Waiting for a healthy instance of {name} {version}.", file=sys.stderr)
        told = True
        time.sleep(_POLL_SECONDS)


def updates(api: Api, first: dict[str, Any], timeout: float) -> Iterator[dict[str, Any]]:
    """Each status of this rollout, the last being that of its end."""
    latest = first
    while True:
        yield latest
        if latest["state"] not in ("running", "paused"):
            return
        time.sleep(_POLL_SECONDS)
        found = _get(api, skill_path(first["skill"], "rollout"), timeout)
        if found["started_at"] > first["started_at"]:
            raise SkillwayError(
                f"This rollout ended, and another began. See: skillway history {first['skill']}"
            )
        # A replica that is a moment behind still shows the rollout before.
        latest = found if found["started_at"] == first["started_at"] else latest


def _get(api: Api, path: str, timeout: float) -> Any:
    give_up, told = time.monotonic() + timeout, False
    while True:
        try:
            return api.get(path)
        except SkillwayError as error:
            code = error.result["error"]["code"] if isinstance(error, ApiError) else "unavailable"
            behind = code == "not_found" and not told
            if (code not in _PASSING_CODES and not behind) or time.monotonic() > give_up:
                raise
            if not told and not behind:
                print(f"{error} Trying again.", file=sys.stderr)
            told = True
        time.sleep(_POLL_SECONDS)
