"""Gives each chosen operation of a document a contract and a handler."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from yarl import URL

from skillway.authoring.context import Context
from skillway.authoring.definition import Skill
from skillway.authoring.token_mask import TokenMask
from skillway.contracts.contract import Contract
from skillway.contracts.errors import SkillwayError
from skillway.skill_services.adapters.effects import NO_OVERRIDES, EffectOverrides
from skillway.skill_services.adapters.names import check_naming
from skillway.skill_services.adapters.openapi.api import Api, open_session
from skillway.skill_services.adapters.openapi.credentials import Credentials, Place, as_user
from skillway.skill_services.adapters.openapi.document import Document, Unmappable
from skillway.skill_services.adapters.openapi.entries import (
    EFFECTS,
    chosen,
    entries_of,
    named,
    reporting,
)
from skillway.skill_services.adapters.openapi.operation import Operation, read_operation
from skillway.skill_services.adapters.openapi.paths import Paths
from skillway.skill_services.adapters.openapi.request import build_request
from skillway.skill_services.adapters.openapi.servers import (
    ORIGINS_VARIABLE,
    base_of,
    joined,
    origin_of,
    own_server,
    trusted_origins,
)

log = logging.getLogger(__name__)

_NAMES_IN_A_NOTE = 10


@dataclass(frozen=True)
class _Served:
    contract: Contract
    operation: Operation
    server: URL
    # None if the server may be sent no credential, not even a user's token.
    shared: dict[Place, str] | None = field(repr=False)
    paths: Paths


@asynccontextmanager
async def openapi_skills(
    path: Path,
    version: str,
    *,
    prefix: str = "",
    base_url: str | None = None,
    only: Sequence[str] = (),
    timeout: float = 30,
    effects: EffectOverrides = NO_OVERRIDES,
) -> AsyncIterator[list[Skill]]:
    """The operations whose skill name or operationId matches a pattern in `only`, or all."""
    check_naming(prefix, version)
    document = await asyncio.to_thread(Document, path)
    base = base_of(document, base_url)
    trusted = trusted_origins(base)
    entries = named(await asyncio.to_thread(entries_of, document), prefix)
    try:
        credentials = Credentials(document, (entry.node for entry in entries.values()))
    except (AttributeError, Unmappable) as error:
        why = error if isinstance(error, Unmappable) else "they are not a mapping"
        raise SkillwayError(f"{path}: its security schemes cannot be read: {why}.") from None

    def read() -> list[_Served]:
        if entries:
            effects.check_matched([*entries, *(entry.title for entry in entries.values())])
        paths = {m: Paths([e.path for e in entries.values() if e.method == m]) for m in EFFECTS}
        served, notes = [], defaultdict(list)
        for name, entry in chosen(entries, only).items():
            with reporting(f"{entry} ({name})"):
                own = own_server(document, entry.item, entry.node)
                server = joined(base, own) if own and not base_url else base
                is_trusted = origin_of(server) in trusted
                if not is_trusted and credentials.are_required(entry.node):
                    raise Unmappable(
                        f"it needs credentials, and its server is not the API's main one. "
                        f"To send them there, add {origin_of(server)} to {ORIGINS_VARIABLE}"
                    )
                filled = credentials.places_for(entry.node) if is_trusted else set()
                operation = read_operation(document, entry, credentials.places, filled)
                effect = effects.effect_of(name, entry.title) or EFFECTS[entry.method]
                words, schema = operation.description, operation.input_schema
                contract = Contract(name, version, words, schema, effect=effect, timeout=timeout)
                shared = credentials.for_operation(entry.node) if is_trusted else None
                served.append(_Served(contract, operation, server, shared, paths[entry.method]))
                for note in (*operation.notes, *_server_notes(own, server, base_url, is_trusted)):
                    notes[note].append(name)
        _log(notes)
        return served

    if not (served := await asyncio.to_thread(read)):
        raise SkillwayError(f"{path} has no operation that can be served.")
    async with open_session() as session:
        apis = {url: Api(session, url, credentials) for url in {each.server for each in served}}
        answers = await asyncio.gather(*(api.ready() for api in apis.values()))
        for url in (url for url, ready in zip(apis, answers, strict=True) if not ready):
            log.warning("Nothing answers at %s. Its skills are unhealthy until it does.", url)
        yield [_skill(each, apis[each.server], credentials.places) for each in served]


def _skill(served: _Served, api: Api, reserved: set[Place]) -> Skill:
    async def call(arguments: dict[str, Any], context: Context) -> Any:
        secrets: dict[Place, str] = {}
        if served.shared is not None:
            secrets = as_user(context.access_token) if context.access_token else served.shared
        request = build_request(served.operation, arguments, secrets, reserved, served.paths)
        return await api.send(request, served.contract.effect, TokenMask(context.access_token))

    return Skill(served.contract, call, ready=api.ready)


def _server_notes(
    own: str | None, server: URL, base_url: str | None, is_trusted: bool
) -> list[str]:
    if not is_trusted:
        return [
            f"calls go to {server} without credentials, configured headers or a user's token. "
            f"To send those, add {origin_of(server)} to {ORIGINS_VARIABLE}"
        ]
    if own and base_url:
        return [f"calls go to --base-url, although the document sends them to {own}"]
    return [f"calls and their credentials go to {server}, as the document says"] if own else []


def _log(notes: dict[str, list[str]]) -> None:
    """One line for each note, since hundreds of operations may share it."""
    for note, names in notes.items():
        more = len(names) - _NAMES_IN_A_NOTE
        some = ", ".join(names[:_NAMES_IN_A_NOTE]) + (f" and {more} more" if more > 0 else "")
        log.warning("For %s, %s.", some, note)
