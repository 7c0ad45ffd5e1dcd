"""Lists a document's operations, names them, and says which of them cannot be read."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase

from skillway.contracts.contract import Effect
from skillway.contracts.errors import ContractError, SkillwayError
from skillway.skill_services.adapters.names import marked, skill_name, spelled_safely
from skillway.skill_services.adapters.openapi.document import MALFORMED, Document, Node, Unmappable

log = logging.getLogger(__name__)

EFFECTS = {
    "get": Effect.READ,
    "head": Effect.READ,
    "options": Effect.READ,
    "query": Effect.READ,
    "put": Effect.IDEMPOTENT,
    "delete": Effect.IDEMPOTENT,
    "post": Effect.WRITE,
    "patch": Effect.WRITE,
}
_NOT_METHODS = {"summary", "description", "servers", "parameters"}


@dataclass(frozen=True)
class Entry:
    """One operation as the document lists it, with the path item that holds it."""

    method: str
    # The key in `paths`, as the document has it.
    path: str
    item: Node
    node: Node

    def __str__(self) -> str:
        return f"{self.method.upper()} {self.path}"

    @property
    def title(self) -> str:
        return str(self.node.get("operationId") or f"{self.method} {self.path.replace('{', 'by ')}")


@contextmanager
def reporting(what: str) -> Iterator[None]:
    """Logs why one part cannot be served, and swallows the error so that the rest can be."""
    try:
        yield
    except (Unmappable, ContractError) as error:
        log.warning("%s cannot be served: %s.", what, str(error).rstrip("."))
    except MALFORMED as error:
        log.warning("%s cannot be served: it is not valid OpenAPI (%r).", what, error)


def entries_of(document: Document) -> list[Entry]:
    entries: list[Entry] = []
    # Azure's documents list the paths that have a query under `x-ms-paths`.
    for section in ("paths", "x-ms-paths"):
        with reporting(f"`{section}`"):
            for path, item in document.part(document.root, section).items():
                if not path.startswith("x-"):
                    with reporting(path):
                        entries += _at(document, path, {**document.followed(item)})
    return entries


def _at(document: Document, path: str, item: Node) -> Iterator[Entry]:
    others = [key for key in item if key not in (*EFFECTS, *_NOT_METHODS)]
    for method in [key for key in (*EFFECTS, *others) if key in item and not key.startswith("x-")]:
        with reporting(f"{method.upper()} {path}"):
            if method == "trace":
                raise Unmappable("its method would only echo the request, credentials and all")
            if method not in EFFECTS:
                raise Unmappable(f"`{method}` is not one of {', '.join(EFFECTS)}")
            yield Entry(method, path, item, {**document.followed(item[method])})


def named(entries: list[Entry], prefix: str) -> dict[str, Entry]:
    # A non-ASCII title would lose most of its letters, so `skill_name` gives it a hash.
    plain = [
        skill_name(prefix, spelled_safely(entry.title) if entry.title.isascii() else entry.title)
        for entry in entries
    ]
    uses = Counter(plain)
    return {
        name if uses[name] == 1 else marked(prefix, entry.title, str(entry)): entry
        for name, entry in zip(plain, entries, strict=True)
    }


def chosen(entries: dict[str, Entry], only: Sequence[str]) -> dict[str, Entry]:
    wanted: set[str] = set()
    for pattern in only:
        found = {
            name
            for name, entry in entries.items()
            if fnmatchcase(name, pattern) or fnmatchcase(entry.title, pattern)
        }
        if not found:
            some = ", ".join(list(entries)[:10])
            raise SkillwayError(f"--only {pattern!r} matches no operation. Some are: {some}.")
        wanted |= found
    return {name: entry for name, entry in entries.items() if not only or name in wanted}
