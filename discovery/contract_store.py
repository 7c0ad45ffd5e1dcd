"""Contracts in Consul's KV store, where a name and version never change their contract."""

import contextlib
import time
from collections.abc import Sequence

from skillway.contracts import documents
from skillway.contracts.compatibility import breaking_changes, differences
from skillway.contracts.contract import NAME, Contract
from skillway.contracts.errors import ContractError
from skillway.contracts.versions import is_version, major_of, next_major, next_patch
from skillway.discovery.connection import Connection, Entry
from skillway.discovery.route_store import RouteStore

# A skill and one of its versions.
Name = tuple[str, str]


class ContractStore:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.prefix = connection.mesh.prefix("contracts")

    def name_of(self, key: str) -> Name | None:
        skill, _, spelled = key.removeprefix(self.prefix).partition("/")
        version = spelled.replace("_", "+")
        return (skill, version) if NAME.fullmatch(skill) and is_version(version) else None

    def parse(self, name: Name, entry: Entry) -> Contract:
        contract = documents.decode_contract(entry.value)
        # A team may write only its own keys, so the key decides whose contract this is.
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
        # One request at a time, since each further connection would stay open.
        places = [await self._stored_or_index(contract) for contract in contracts]
        await self._refuse_cycles(contracts)
        now = time.time()
        return [
            await self._write(contract.registered(contract.registered_at or now), place)
            for contract, place in zip(contracts, places, strict=True)
        ]

    async def _write(self, contract: Contract, place: Contract | int) -> Contract:
        while isinstance(place, int):
            if await self.put(contract, place):
                return contract
            place = await self._stored_or_index(contract)
        return place

    async def forget(self, skill: str, version: str) -> None:
        await self._connection.delete(self._key(skill, version))

    def _key(self, skill: str, version: str) -> str:
        return self._connection.mesh.key("contracts", skill, version)

    async def put(self, contract: Contract, index: int) -> bool:
        """Stores it if its key is still at the index; 0 means that it must not exist."""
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
                    known[name] = [c for c in own if c.name == name] + await self._unretired(name)
                for dependency in known[name]:
                    if major_of(dependency.version) == major:
                        await visit(dependency, (*path, contract))
            cleared.add(contract)

        for contract in own:
            await visit(contract, ())

    async def _unretired(self, skill: str) -> list[Contract]:
        route = (await RouteStore(self._connection).read(skill)).route
        contracts = []
        prefix = self._connection.mesh.prefix("contracts", skill)
        for entry in await self._connection.entries(prefix):
            with contextlib.suppress(documents.Unreadable):
                contracts.append(documents.decode_contract(entry.value))
        return [c for c in contracts if not route or c.version not in route.retired]


def _clash(stored: Contract, brought: Contract) -> str:
    changes = "; ".join(map(str, differences(stored, brought)[:5]))
    raised = next_major if breaking_changes(stored, brought) else next_patch
    return (
        f"{stored} is already registered with another contract ({changes}).\n"
        f"A version never changes: raise it to {raised(stored.version)}."
    )
