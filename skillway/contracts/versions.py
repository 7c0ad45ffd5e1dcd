"""Semantic versions, kept as the text that their authors wrote."""

import re
from collections.abc import Iterable

from semver import Version

_MAJOR = re.compile(r"0|[1-9][0-9]{0,17}")


def is_version(text: str) -> bool:
    return text.isascii() and Version.is_valid(text) and not text.endswith("\n")


def is_major(text: str) -> bool:
    return _MAJOR.fullmatch(text) is not None


def major_of(version: str) -> str:
    return version.partition(".")[0]


def oldest_first(versions: Iterable[str]) -> list[str]:
    return sorted(versions, key=lambda version: (Version.parse(version), version))


def next_major(version: str) -> str:
    return str(Version.parse(version).bump_major())


def next_patch(version: str) -> str:
    return str(Version.parse(version).bump_patch())
