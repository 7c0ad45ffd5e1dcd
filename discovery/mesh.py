"""How one mesh names its services and keys in Consul."""

import re
from dataclasses import dataclass

from skillway.contracts.errors import SkillwayError

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}")


@dataclass(frozen=True, slots=True)
class Mesh:
    """A mesh's name, which prefixes all of its services and keys."""

    name: str = "skillway"

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise SkillwayError(f"{self.name!r} cannot name a mesh. Use letters, digits, _ and -.")

    def service(self, skill: str) -> str:
        return f"{self.name}-{skill}"

    def key(self, kind: str, *parts: str) -> str:
        # A build's + is written as _. No version has an underscore, so this can be reversed.
        return "/".join((self.name, "v1", kind, *parts)).replace("+", "_")

    def prefix(self, kind: str, *parts: str) -> str:
        return self.key(kind, *parts) + "/"
