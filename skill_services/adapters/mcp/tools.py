"""Each tool's contract is fixed at the start, and the tool is served only while it matches."""

import logging

from skillway.contracts.contract import Contract
from skillway.contracts.errors import ContractError
from skillway.skill_services.adapters.mcp.contracts import ToolOptions, changes, contract_of
from skillway.skill_services.adapters.mcp.listing import Entry, name_of

log = logging.getLogger(__name__)

# What reading a schema raises when a part of it has the wrong shape.
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


class Tools:
    """Tracks a server's tools across listings, keyed by the server's own names for them."""

    def __init__(self, options: ToolOptions) -> None:
        self.contracts: dict[str, Contract] = {}
        self.unchanged: set[str] = set()
        self._options = options
        self._latest: list[Entry] | None = None
        # The latest listing's contracts, cached so that rewording one tool rebuilds only that one.
        self._built: dict[str, tuple[Entry, Contract]] = {}
        self._warned: set[str] = set()
        self._reworded: set[str] = set()

    def update(self, listed: list[Entry]) -> None:
        if listed == self._latest:
            return
        self._built, warnings = self._build(listed)
        current = {name: contract for name, (_, contract) in self._built.items()}
        if self._latest is None:
            self.contracts = current
        self._latest = listed
        if added := sorted(current.keys() - self.contracts.keys()):
            warnings.add(f"The MCP server has new tools, {added}. Restart to serve them.")
        for warning in sorted(warnings - self._warned):
            log.warning("%s", warning)
        self._warned = warnings
        for name, fixed in self.contracts.items():
            self._compare(name, fixed, current.get(name))

    def matches(self, listed: list[Entry]) -> bool:
        """Whether another process of the server has every tool that is served, unchanged."""
        if listed == self._latest:
            return True
        built, _ = self._build(listed)
        return all(
            name in built and not changes(self.contracts[name], built[name][1])
            for name in self.unchanged
        )

    def _compare(self, name: str, fixed: Contract, current: Contract | None) -> None:
        if current is None:
            problem = "the server has dropped the tool"
        elif changed := changes(fixed, current):
            problem = f"the server has changed its {', '.join(changed)}"
        else:
            self.unchanged.add(name)
            if current != fixed and name not in self._reworded:
                self._reworded.add(name)
                log.info("The MCP server has reworded %s. It keeps its registered words.", fixed)
            return
        if name in self.unchanged:
            self.unchanged.remove(name)
            log.error(
                "%s is no longer served: %s. A version never changes, so serve this release of "
                "the MCP server under a new --version or --build.",
                fixed,
                problem,
            )

    def _build(self, listed: list[Entry]) -> tuple[dict[str, tuple[Entry, Contract]], set[str]]:
        """The tools that can be served, and a warning for each of the others."""
        built: dict[str, tuple[Entry, Contract]] = {}
        taken: set[str] = set()
        warnings: set[str] = set()
        for entry in listed:
            name = name_of(entry)
            try:
                known = self._built.get(name)
                same = known and known[0] == entry
                contract = known[1] if known and same else contract_of(entry, self._options)
                if contract.name in taken:
                    raise ContractError(f"another tool is already named {contract.name}.")
            except _MALFORMED as error:
                reason = error if isinstance(error, ContractError) else f"it is malformed: {error}"
                warnings.add(f"The tool {name!r} cannot be served: {reason}")
            else:
                built[name] = entry, contract
                taken.add(contract.name)
        return built, warnings
