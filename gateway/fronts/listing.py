"""A skill's versions, weights and instances, as the fronts list them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from msgspec import Meta

from skillway.contracts.contract import Contract, Effect
from skillway.contracts.limits import KIB
from skillway.contracts.rollout import RolloutState
from skillway.contracts.route import EVERY_VERSION, Percent, plain_number
from skillway.discovery.snapshot import SkillView, compatible
from skillway.gateway.access.identity import Identity
from skillway.gateway.calls.call import Requester
from skillway.gateway.capacity.memo import Memo
from skillway.gateway.routing.router import Router
from skillway.gateway.upstream.backend import InstanceState
from skillway.gateway.upstream.balancer import Balancer

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class InstanceListing:
    """One instance of a version, as this gateway finds it."""

    id: str
    address: str
    healthy: bool
    ejected: Annotated[bool, Meta(description="Its breaker is open on this gateway.")]
    state: InstanceState


@dataclass(frozen=True, slots=True)
class VersionListing:
    """One version of a skill, with its place in the route."""

    version: str
    weight: Percent
    effect: Effect
    digest: Annotated[str, Meta(description="Changes with any change of the contract.")]
    stable: bool
    disabled: bool
    withdrawn: Annotated[
        bool, Meta(description="It was rolled back or set to 0 by hand, so it never stands in.")
    ]
    breaking: Annotated[bool, Meta(description="It would break callers of the stable version.")]
    standing_in: Annotated[
        bool, Meta(description="It takes the share of the stable version, which has drained.")
    ]
    instances: list[InstanceListing]


@dataclass(frozen=True, slots=True)
class SkillListing:
    """A skill with all of its versions."""

    name: str
    description: str
    disabled: Annotated[bool, Meta(description="As a whole, not version by version.")]
    revision: Annotated[int | None, Meta(description="That of its route, if it has one.")]
    rollout: Annotated[RolloutState | None, Meta(description="The state of its latest rollout.")]
    rollout_id: str | None
    versions: list[VersionListing]


@dataclass(frozen=True, slots=True)
class _Encoded:
    listing: Any
    skills: int


class Listings:
    """The skills that an identity may see, with the health that this gateway finds them in."""

    def __init__(self, router: Router, balancer: Balancer) -> None:
        self._router = router
        self._balancer = balancer
        self._encoded: Memo[_Encoded] = Memo(balancer, lambda encoded: encoded.skills * KIB)

    async def visible(self, requester: Requester, encode: Callable[[list[SkillListing]], T]) -> T:
        """The result is cached by `encode`, so pass the same function each time."""
        await requester.allowance.turn(self._router.listing_bytes)
        identity = requester.identity

        def make() -> _Encoded:
            skills = [self._listing(view) for view in self._router.visible(identity)]
            return _Encoded(encode(skills), len(skills))

        listing: T = self._encoded.get((encode, identity.grants.skills.expression), make).listing
        return listing

    def find(self, identity: Identity, skill: str) -> SkillListing:
        return self._listing(self._router.find(identity, skill))

    def _listing(self, view: SkillView) -> SkillListing:
        route, stand_in = view.route, self._router.stand_in(view.name)

        def version_of(contract: Contract) -> VersionListing:
            version = contract.version
            return VersionListing(
                version,
                weight=plain_number(route.weights.get(version, 0)) if route else 0,
                effect=Effect(contract.effect),
                digest=contract.digest,
                stable=bool(route and route.stable == version),
                disabled=bool(route and route.is_disabled(version)),
                withdrawn=bool(
                    route and version in route.withdrawn - {route.canary, *route.weights}
                ),
                breaking=bool(route) and not compatible(view.stable, contract),
                standing_in=bool(stand_in and stand_in.contract is contract),
                instances=[
                    InstanceListing(
                        b.instance.id, b.instance.address, b.healthy, b.ejected, b.state
                    )
                    for b in self._balancer.backends(contract)
                ],
            )

        return SkillListing(
            view.name,
            view.stable.description,
            disabled=bool(route and EVERY_VERSION in route.disabled),
            revision=route.revision if route else None,
            rollout=route.rollout.state if route and route.rollout else None,
            rollout_id=route.rollout_id if route and route.rollout else None,
            versions=[version_of(contract) for contract in view.contracts.values()],
        )
