"""Chooses and names a document's operations, and gives each a contract and a handler."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from skillway.authoring.context import Context
from skillway.authoring.definition import Skill
from skillway.authoring.token_mask import TokenMask
from skillway.contracts.contract import Contract
from skillway.contracts.errors import ContractError, SkillwayError
from skillway.skill_services.adapters.names import check_naming, marked, skill_name, spelled_safely
from skillway.skill_services.adapters.openapi.api import Api, open_session
from skillway.skill_services.adapters.openapi.credentials import Credentials, as_user
from skillway.skill_services.adapters.openapi.document import (
    Node,
    Unmappable,
    base_of,
    followed,
    read_document,
    server_of,
)
from skillway.skill_services.adapters.openapi.operation import EFFECTS, read_operation
from skillway.skill_services.adapters.openapi.request import Paths, build_request

log = logging.getLogger(__name__)

# What reading a part of a document raises when that part has the wrong shape.
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


@dataclass(frozen=True)
class _Entry:
    method: str
    path: str
    item: Node
    # Its operationId, or else its method and path.
    title: str

    def __str__(self) -> str:
        return f"{self.method.upper()} {self.path}"


@asynccontextmanager
async def openapi_skills(
    path: Path,
    version: str,
    *,
    prefix: str = "",
    base_url: str | None = None,
    only: Sequence[str] = (),
    timeout: float = 30,
) -> AsyncIterator[list[Skill]]:
    """The operations whose skill name or operationId matches a pattern in `only`, or all."""
    check_naming(prefix, version)
    document = await asyncio.to_thread(read_document, path)
    base = base_of(document, base_url)
    try:
        credentials = Credentials(document)
    except AttributeError:
        raise SkillwayError(f"{path}: `components.securitySchemes` is not a mapping.") from None
    reserved = credentials.places
    entries = list(_entries(document))
    paths = {
        method: Paths([entry.path for entry in entries if entry.method == method])
        for method in EFFECTS
    }

    def skill_of(name: str, entry: _Entry, api: Api) -> Skill:
        node = entry.item[entry.method]
        if entry.method not in EFFECTS:
            raise Unmappable("its method would only echo the request, credentials and all")
        own_server = server_of(node) or server_of(entry.item)
        if not base_url and own_server not in (None, server_of(document)):
            raise Unmappable("it has a server of its own. Serve it with --only and --base-url")
        operation = read_operation(document, entry.method, entry.path, entry.item, reserved)
        shared = credentials.for_operation(node)

        async def call(arguments: dict[str, Any], context: Context) -> Any:
            secrets = as_user(context.access_token) if context.access_token else shared
            request = build_request(operation, arguments, secrets, reserved, paths[entry.method])
            return await api.send(request, TokenMask(context.access_token))

        contract = Contract(
            name,
            version,
            _description(entry),
            operation.input_schema,
            effect=EFFECTS[entry.method],
            timeout=timeout,
        )
        return Skill(contract, call, ready=api.ready)

    async with open_session() as session:
        api = Api(session, base, credentials)
        skills = []
        for name, entry in _chosen(_named(entries, prefix), only):
            with _reporting(f"{entry} ({name})"):
                skills.append(skill_of(name, entry, api))
        if not skills:
            raise SkillwayError(f"{path} has no operation that can be served.")
        if not await api.ready():
            log.warning("Nothing answers at %s. Its skills are unhealthy until it does.", base)
        yield skills


@contextmanager
def _reporting(what: str) -> Iterator[None]:
    try:
        yield
    except (Unmappable, ContractError) as error:
        log.warning("%s cannot be served: %s.", what, str(error).rstrip("."))
    except _MALFORMED as error:
        log.warning("%s cannot be served: it is not valid OpenAPI (%r).", what, error)


def _entries(document: Node) -> Iterator[_Entry]:
    for path, node in document["paths"].items():
        if path.startswith("x-"):
            continue
        item: Node = {}
        with _reporting(path):
            item = dict(followed(node, document))
        for method in (*EFFECTS, "trace"):
            if method in item:
                named = isinstance(item[method], dict) and item[method].get("operationId")
                title = str(named or f"{method} {path.replace('{', 'by ')}")
                yield _Entry(method, path, item, title)


def _named(entries: list[_Entry], prefix: str) -> list[tuple[str, _Entry]]:
    # Of a title in another script, too little would be left to tell it from the others.
    plain = [
        skill_name(prefix, spelled_safely(entry.title) if entry.title.isascii() else entry.title)
        for entry in entries
    ]
    uses = Counter(plain)
    return [
        (name if uses[name] == 1 else marked(prefix, entry.title, str(entry)), entry)
        for name, entry in zip(plain, entries, strict=True)
    ]


def _chosen(named: list[tuple[str, _Entry]], only: Sequence[str]) -> list[tuple[str, _Entry]]:
    wanted: set[str] = set()
    for pattern in only:
        found = {n for n, e in named if fnmatchcase(n, pattern) or fnmatchcase(e.title, pattern)}
        if not found:
            some = ", ".join(name for name, _ in named[:10])
            raise SkillwayError(f"--only {pattern!r} matches no operation. Some are: {some}.")
        wanted |= found
    return [(name, entry) for name, entry in named if not only or name in wanted]


def _description(entry: _Entry) -> str:
    node = entry.item[entry.method]
    parts = (node.get(key) or entry.item.get(key) or "" for key in ("summary", "description"))
    text = "\n\n".join(dict.fromkeys(filter(None, (str(part).strip() for part in parts))))
    return ("Deprecated. " if node.get("deprecated") else "") + (text or str(entry))
