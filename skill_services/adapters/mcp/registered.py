"""Lets an adapter restart, or start beside a replica, after the server rewords its tools."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from skillway.authoring.definition import Skill
from skillway.contracts.builds import as_build
from skillway.contracts.contract import Contract
from skillway.contracts.documents import Unreadable
from skillway.contracts.errors import ContractError
from skillway.discovery.connection import ConsulDenied, ConsulError
from skillway.discovery.contract_store import ContractStore
from skillway.skill_services.adapters.mcp.contracts import changes

log = logging.getLogger(__name__)

_CONSUL_SECONDS = 5


async def under_registered_words(
    skills: Sequence[Skill], store: ContractStore, build: str | None
) -> list[Skill]:
    """The skills, each with its registered contract if that differs only in its wording."""
    give_up = time.monotonic() + _CONSUL_SECONDS
    while True:
        try:
            agreed = await _agreed([skill.contract for skill in skills], store, build)
            break
        except ConsulError as error:
            if isinstance(error, ConsulDenied) or time.monotonic() > give_up:
                raise
        await asyncio.sleep(0.5)
    pairs = list(zip(skills, agreed, strict=True))
    if reworded := [contract.name for skill, contract in pairs if contract != skill.contract]:
        log.warning(
            "The MCP server has reworded %s. The registered words are served. To publish the new "
            "ones, give a new --version or --build.",
            ", ".join(reworded),
        )
    return [Skill(contract, skill.handler, ready=skill.ready) for skill, contract in pairs]


async def _agreed(own: list[Contract], store: ContractStore, build: str | None) -> list[Contract]:
    """Publishes the contracts, and adopts the wording of any that were registered first."""
    while True:
        try:
            await store.publish([as_build(contract, build) for contract in own])
        except ContractError:
            adopted = [await _adopted(contract, store, build) for contract in own]
            if adopted == own:
                raise
            own = adopted
        else:
            return own


async def _adopted(own: Contract, store: ContractStore, build: str | None) -> Contract:
    try:
        stored = await store.fetch(own.name, as_build(own, build).version)
    except Unreadable:
        return own
    return replace(stored, version=own.version) if stored and not changes(stored, own) else own
