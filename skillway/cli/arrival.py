"""Waits until a new version, or a build of many skills, is ready for its rollout."""

import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from skillway.cli.api import Api, skill_path
from skillway.cli.output import listed
from skillway.cli.polling import POLL_SECONDS, get_patiently
from skillway.contracts.errors import SkillwayError
from skillway.terminal import printable

# A rollout takes the skills that have the version when it starts, and they register one by one.
_SETTLE_SECONDS = 3


@dataclass(frozen=True, slots=True)
class Arrival:
    """How far a version has come."""

    # What has no healthy instance yet.
    missing: tuple[str, ...]
    # The skill and id of each healthy instance.
    instances: frozenset[tuple[str, str]]


def arrival_of(skills: Sequence[Mapping[str, Any]], pattern: str, version: str) -> Arrival:
    """From the gateway's list of skills."""
    matching = [skill for skill in skills if fnmatchcase(skill["name"], pattern)]
    found = {s["name"]: v for s in matching for v in s["versions"] if _is(v["version"], version)}
    instances = frozenset(
        (name, each["id"])
        for name, v in found.items()
        for each in v["instances"]
        if each["healthy"]
    )
    new = {name for name, v in found.items() if not v["stable"]}
    # That another skill is stable on 1.1.0 does not mean that this deploy has come. A build does.
    has_come = new or (found and (version.startswith("+") or len(found) == len(matching)))
    missing = sorted(new - {name for name, _ in instances}) if has_come else [pattern]
    return Arrival(tuple(missing), instances)


def wait_for(api: Api, pattern: str, version: str, timeout: float) -> None:
    many = "*" in pattern
    if not many:
        retired = get_patiently(api, skill_path(pattern, "route"), timeout)["retired"]
        if any(_is(each, version) for each in retired):
            raise SkillwayError(f"{pattern} {version} is retired. Enable it to bring it back.")
    began = changed_at = time.monotonic()
    before, told = None, False
    while True:
        listing = get_patiently(api, "/v1/skills" if many else skill_path(pattern), timeout)
        arrival = arrival_of(listing["skills"] if many else [listing], pattern, version)
        now = time.monotonic()
        if arrival != before:
            before, changed_at = arrival, now
        settled = not many or now - changed_at >= _SETTLE_SECONDS
        late = now - began > timeout
        if not arrival.missing and (settled or late):
            return
        what = f"{listed(arrival.missing)} {version}"
        if late:
            raise SkillwayError(
                f"{what} has had no healthy instance for {timeout:g} s (--patience). "
                "Look at its log, and at `skillway skills`."
            )
        if arrival.missing and not told:
            print(printable(f"Waiting for a healthy instance of {what}."), file=sys.stderr)
            told = True
        time.sleep(POLL_SECONDS)


def _is(version: str, wanted: str) -> bool:
    return version.endswith(wanted) if wanted.startswith("+") else version == wanted
