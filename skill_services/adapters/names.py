"""Skill names for tools and operations that were named under other rules."""

import hashlib
import re

from skillway.contracts.contract import NAME
from skillway.contracts.errors import SkillwayError
from skillway.contracts.versions import is_version

_LONGEST_PREFIX = 32


def check_naming(prefix: str, version: str) -> None:
    if not is_version(version):
        raise SkillwayError(f"--version {version!r} is not a semantic version such as 1.0.0.")
    if prefix and not (NAME.fullmatch(prefix) and len(prefix) <= _LONGEST_PREFIX):
        raise SkillwayError(
            f"--prefix {prefix!r} must start with a letter or _, and have at most "
            f"{_LONGEST_PREFIX} letters, digits, _ and -."
        )


def spelled_safely(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_")


def skill_name(prefix: str, name: str) -> str:
    """The name itself if it is valid, or else a hashed form. Neither depends on other tools."""
    return prefix + name if NAME.fullmatch(prefix + name) else marked(prefix, name, name)


def marked(prefix: str, name: str, identity: str) -> str:
    """A valid name, with a hash that tells it from others that would be spelled the same."""
    stem = prefix + spelled_safely(name)
    if not NAME.match(stem):
        stem = f"_{stem}"
    return f"{stem[:55]}_{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
