"""Contracts in Consul's KV store, where a name and version never change their contract.

A contract is written by compare-and-set, and only if its key is empty or damaged. A process that
brings a different contract for a stored version is refused at start, and so is a new build that
would break callers of an earlier one. `contract_sync.py` covers the case that Consul loses a key.
"""

import contextlib
import os.path
import time
from collections.abc import Sequence

from skillway.contracts import documents
from skillway.contracts.builds import broken_build
from skillway.contracts.compatibility import breaking_changes, differences
from skillway.contracts.contract import NAME, Contract
from skillway.contracts.errors import ContractError
from skillway.contracts.versions import (
    base_of,
    build_of,
    is_version,
    major_of,
    next_major,
    next_patch,
)
from skillway.discovery.connection import Connection, Entry
from skillway.discovery.route_store import RouteStore

# A skill and one of its versions.
Name = tuple[str, str]

_BUILD_GAP_SECONDS = 0.001


class ContractStore:
    """Reads and publishes one mesh's contracts."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.prefix = connection.mesh.prefix("contracts")

    def name_of(self, key: str) -> Name | None:
        skill, _, spelled = key.removeprefix(self.prefix).partition("/")
        version = spelled.replace("_", "+")
        return (skill, version) if NAME.fullmatch(skill) and is_version(version) else None

    def parse(self, name: Name, entry: Entry) -> Contract:
        contract = documents.decode_contract(entry.value)
        # ACLs guard the key and not its value, so the contract must match its key.
        if (contract.name, contract.version) != name:
            raise documents.Unreadable(f"it is that of {contract}")
        return contract

    async def entry(self, name: Name) -> Entry | None:
        return await self._connection.get(self._key(*name))

    async def entries(self) -> dict[Name, Entry]:
        found = await self._connection.entries(self.prefix)
        return {name: entry for entry in found if (name := self.name_of(entry.key))}

    async def fetch(self, skill: str, version: str) -> Contract | None:
        entry = await self.entry((skill, version))
        return self.parse((skill, version), entry) if entry else None

    async def publish(self, contracts: Sequence[Contract]) -> list[Contract]:
        """Store the contracts. If one clashes with a stored one, store none.

        Returns them as they are stored, each with the time of its first registration.
        """
        # Send one request at a time, since each extra connection would stay open.
        places = [await self._stored_or_index(contract) for contract in contracts]
        # A contract with a registration time was admitted before, and Consul has since lost it.
        new = [
            contract
            for contract, place in zip(contracts, places, strict=True)
            if isinstance(place, int) and not contract.registered_at
        ]
        admitted = await self._admit(new)
        await self._refuse_cycles(contracts)
        return [
            await self._write(admitted.get(contract, contract), place)
            for contract, place in zip(contracts, places, strict=True)
        ]

    async def _admit(self, new: Sequence[Contract]) -> dict[Contract, Contract]:
        """Stamps each with its registration time, or refuses one that breaks an earlier build."""
        if not new:
            return {}
        # A single listing shows which versions have earlier builds, so only those need reading.
        shared = os.path.commonprefix([contract.name for contract in new])  # noqa: RUF071
        names = filter(None, map(self.name_of, await self._connection.keys(self.prefix + shared)))
        stored = {(skill, base_of(version)) for skill, version in names}
        now, admitted = time.time(), {}
        for contract in new:
            skill, base = contract.name, base_of(contract.version)
            found = await self._in_use(skill, base) if (skill, base) in stored else []
            earlier = [other for other in found if base_of(other.version) == base]
            if broken := broken_build(contract, earlier):
                raise ContractError(_breaks_build(broken, contract))
            # A host whose clock is behind must not put its build before an earlier one.
            at = max([now, *(other.registered_at + _BUILD_GAP_SECONDS for other in earlier)])
            admitted[contract] = contract.registered(at)
        return admitted

    async def _write(self, contract: Contract, place: Contract | int) -> Contract:
        while isinstance(place, int):
            if await self.put(contract, place):
                return contract
            place = await self._stored_or_index(contract)
        return place

    async def forget(self, skill: str, *versions: str) -> None:
        await self._connection.delete_each([self._key(skill, version) for version in versions])

    def _key(self, skill: str, version: str) -> str:
        return self._connection.mesh.key("contracts", skill, version)

    async def put(self, contract: Contract, index: int) -> bool:
        """Stores the contract if its key is still at `index`, where 0 means absent."""
        key = self._key(contract.name, contract.version)
        return await self._connection.put(key, documents.encode_contract(contract), index)

    async def _stored_or_index(self, contract: Contract) -> Contract | int:
        """The contract as it is stored already, or else the index at which to write it."""
        entry = await self._connection.get(self._key(contract.name, contract.version))
        if entry is None:
            return 0
        try:
            stored = documents.decode_contract(entry.value, expected=contract)
        except documents.NewerFormat as error:
            raise ContractError(f"{contract} is registered already, and {error}.") from None
        except documents.Unreadable:
            return entry.index
        if stored != contract:
            raise ContractError(_clash(stored, contract))
        return stored

    async def _refuse_cycles(self, own: Sequence[Contract]) -> None:
        known: dict[str, list[Contract]] = {}
        cleared: set[Contract] = set()

        async def visit(contract: Contract, path: tuple[Contract, ...]) -> None:
            if contract in path:
                circle = " -> ".join(map(str, (*path[path.index(contract) :], contract)))
                raise ContractError(f"Skills may not depend on each other in a circle: {circle}.")
            if contract in cleared:
                return
            for name, major in contract.depends_on.items():
                if name not in known:
                    known[name] = [c for c in own if c.name == name] + await self._in_use(name)
                for dependency in known[name]:
                    if major_of(dependency.version) == major:
                        await visit(dependency, (*path, contract))
            cleared.add(contract)

        for contract in own:
            await visit(contract, ())

    async def _in_use(self, skill: str, starting_with: str = "") -> list[Contract]:
        """The skill's contracts that are still in use, optionally only those with a version prefix.

        Of builds that differ only in their ID, just the latest is returned, as there may be
        hundreds.
        """
        route = (await RouteStore(self._connection).read(skill)).route
        # The check for cycles includes rolled-back versions, which can still be called by name.
        left_out = (route.abandoned if starting_with else route.retired) if route else ()
        distinct: dict[tuple[str, bytes], tuple[float, bytes]] = {}
        for entry in await self._connection.entries(self._key(skill, starting_with)):
            if (name := self.name_of(entry.key)) and name[1] not in left_out:
                with contextlib.suppress(documents.Unreadable):
                    shape = base_of(name[1]), documents.unversioned_contract(entry.value)
                    found = documents.registered_at(entry.value), entry.value
                    distinct[shape] = max(found, distinct.get(shape, found))
        contracts = []
        for _, document in distinct.values():
            with contextlib.suppress(documents.Unreadable):
                contracts.append(documents.decode_contract(document))
        return contracts


def _clash(stored: Contract, brought: Contract) -> str:
    changes = "; ".join(map(str, differences(stored, brought)[:5]))
    if breaking_changes(stored, brought):
        advice = f"{next_major(stored.version)}. --build is only for changes that break no caller"
    else:
        build = "another ID with --build" if build_of(stored.version) else "--build ID"
        advice = f"{next_patch(stored.version)}, or pass {build}, such as a commit hash"
    return (
        f"{stored} is already registered with another contract ({changes}).\n"
        f"A version never changes: raise it to {advice}."
    )


def _breaks_build(earlier: Contract, new: Contract) -> str:
    breaks = "; ".join(map(str, breaking_changes(earlier, new)[:5]))
    return (
        f"{new} would break callers of {earlier.version} ({breaks}).\n"
        f"A caller of {base_of(new.version)} may get any of its builds: raise the version to "
        f"{next_major(new.version)}. If nobody relies on {earlier.version}, as after a roll-back, "
        f"run `skillway retire {earlier}` instead."
    )
