"""Semantic versions, kept as the text that their authors wrote."""

import re
from collections.abc import Iterable

from semver import Version

LONGEST_BASE = 64
# Enough for a SHA-256 commit hash.
LONGEST_BUILD = 64

_MAJOR = re.compile(r"0|[1-9][0-9]{0,17}")


def is_version(text: str) -> bool:
    return text.isascii() and Version.is_valid(text) and not text.endswith("\n")


def is_short_enough(version: str) -> bool:
    return len(base_of(version)) <= LONGEST_BASE and len(build_of(version)) <= LONGEST_BUILD


def is_major(text: str) -> bool:
    return _MAJOR.fullmatch(text) is not None


def major_of(version: str) -> str:
    return version.partition(".")[0]


def base_of(version: str) -> str:
    """The version without its build: 1.0.0 for 1.0.0+abc."""
    return version.partition("+")[0]


def build_of(version: str) -> str:
    """The build's ID, or "" for a version that names none."""
    return version.partition("+")[2]


def precedence(version: str) -> Version:
    """The sort key of a semantic version. All builds of one version have the same key."""
    return Version.parse(base_of(version))


def oldest_first(versions: Iterable[str]) -> list[str]:
    """Sorts versions, with builds in alphabetical order. `contract_order` sorts builds by age."""
    return sorted(versions, key=lambda version: (precedence(version), version))


def next_major(version: str) -> str:
    return str(Version.parse(version).bump_major())


def next_patch(version: str) -> str:
    return str(Version.parse(version).bump_patch())
