"""The keys of a document's `paths`.

A key may have a query, or a fragment that only tells two operations at one path apart.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from skillway.skill_services.adapters.openapi.document import Unmappable

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
# RFC 6570's way to list query parameters, as in /pets{?page,size}.
_LISTED = re.compile(r"\{[?&]([^{}]*)\}")


@dataclass(frozen=True)
class Template:
    """A path template, split into its path, fixed query and listed query parameters."""

    path: str
    # Pieces such as `beta=true`, `uploads` or `q={text}`.
    query: tuple[str, ...]
    listed: tuple[str, ...]

    @classmethod
    def parse(cls, key: str) -> Self:
        if not key.startswith("/"):
            raise Unmappable("its path must start with /")
        path, _, query = _LISTED.sub("", key).partition("#")[0].partition("?")
        listed = [name.strip("* ") for names in _LISTED.findall(key) for name in names.split(",")]
        return cls(path, tuple(filter(None, query.split("&"))), tuple(listed))

    @property
    def placeholders(self) -> list[str]:
        return PLACEHOLDER.findall(" ".join([self.path, *self.query]))

    @property
    def query_names(self) -> set[str]:
        return {piece.partition("=")[0] for piece in self.query}


class Paths:
    """The document's paths for one method, so that `/users/{id}` cannot reach `/users/export`."""

    def __init__(self, keys: Sequence[str]) -> None:
        # Paths with a fixed query are left out, since a path value alone cannot reach them.
        templates = [Template.parse(key) for key in keys if key.startswith("/")]
        paths = [template.path for template in templates if not template.query]
        self._patterns = [(_fixed_length(path), _pattern(path)) for path in paths]

    def belongs_to_another(self, path: str, template: str) -> bool:
        own = _fixed_length(template)
        return any(length > own and pattern.fullmatch(path) for length, pattern in self._patterns)


def _fixed_length(template: str) -> int:
    return len(PLACEHOLDER.sub("", template))


def _pattern(template: str) -> re.Pattern[str]:
    return re.compile("[^/]+".join(map(re.escape, PLACEHOLDER.split(template)[::2])))
