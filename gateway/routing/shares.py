"""Where a skill's calls go right now, worked out by the same steps that route a call.

A weight is what an operator asked for. A share is what happens, after disabled versions, a
stand-in, breaking changes and missing instances have been taken into account.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

from skillway.contracts.route import Weights
from skillway.gateway.routing.choice import Choice
from skillway.gateway.routing.planning import order_of_trying
from skillway.gateway.upstream.balancer import Balancer


@dataclass(frozen=True, slots=True)
class Shares:
    """Per cent by version. Whatever is missing from 100 fails."""

    # Of the calls that name no version and were shown none.
    calls: Weights = field(default_factory=dict)
    # Of the sessions that list their tools now. Only these can get a breaking version.
    sessions: Weights = field(default_factory=dict)


def shares_of(choice: Choice, balancer: Balancer) -> Shares:
    return Shares(
        _served(choice, choice.drawable, balancer, pinned=False),
        _served(choice, choice.weights, balancer, pinned=True),
    )


def _served(choice: Choice, weights: Weights, balancer: Balancer, *, pinned: bool) -> Weights:
    served: defaultdict[str, float] = defaultdict(float)
    stable, total = choice.known.version, sum(weights.values())
    for version, weight in weights.items():
        order = order_of_trying(choice, choice.view.contracts[version], pinned, in_chat=False)
        # The single probe that an ejected instance may get is no share of the traffic.
        others = (b for c in order if c.version != stable for b in balancer.backends(c))
        pick = partial(balancer.pick, order, stable=stable, named=False)
        backend = pick(tried=[b for b in others if b.ejected]) or pick(tried=())
        if backend:
            served[backend.instance.version] += 100 * weight / total
    return {version: round(share, 6) for version, share in served.items()}
