"""The identity under which the gateway acts in a rollout that the config file started."""

from skillway.contracts.route import GATEWAY
from skillway.gateway.access.identity import Grants, Identity, Patterns

OWN = Identity(GATEWAY, None, Grants((), Patterns(["*"]), Patterns(["*"])))
