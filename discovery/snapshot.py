"""The mesh at one moment. Calls read this, never Consul."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from skillway.contracts.compatibility import breaking_changes
from skillway.contracts.contract import Contract, Effect
from skillway.contracts.route import Route
from skillway.discovery.instances import Instance


@dataclass(frozen=True)
class SkillView:
    """One skill. It is the same object in each snapshot until that skill changes."""

    name: str
    route: Route | None
    # Oldest first: the versions that have an instance or a place in the route, and are not retired.
    # Builds of one version are in the order of their first registration. Of the builds with no
    # instance or weight, only the last that was stable is included.
    contracts: Mapping[str, Contract]
    instances: Mapping[str, tuple[Instance, ...]]
    # Unix time at which a gateway first saw each version's latest instance.
    gained_at: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def stable(self) -> Contract:
        """The stable version's contract or, where there is none, the newest."""
        known = self.contracts.get(self.route.stable) if self.route else None
        return known or next(reversed(list(self.contracts.values())))

    @cached_property
    def internal(self) -> bool:
        """Whether any version that a model's call could get is not for models."""
        weighted = self.contracts.keys() & (self.route.weights if self.route else ())
        return self.stable.internal or any(self.contracts[v].internal for v in weighted)

    @cached_property
    def only_reads(self) -> bool:
        return all(contract.effect == Effect.READ for contract in self.contracts.values())


Snapshot = Mapping[str, SkillView]


@lru_cache(maxsize=4096)
def compatible(old: Contract, new: Contract) -> bool:
    """Whether a caller of the old contract can be served under the new one."""
    return old == new or not breaking_changes(old, new)
