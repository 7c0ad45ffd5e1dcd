"""The parts of the gateway that a running job uses."""

from dataclasses import dataclass

from skillway.clock import Clock
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.access import Access
from skillway.gateway.capacity.allowance import Capacity
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.dispatch.following import Follower
from skillway.gateway.dispatch.policy import Policy
from skillway.gateway.jobs.approvals import JobApprovals
from skillway.gateway.jobs.tokens import JobTokens
from skillway.gateway.jobs.watch import JobWatch
from skillway.gateway.store.jobs import JobRecords
from skillway.tasks import Tasks


@dataclass(frozen=True, slots=True)
class CallParts:
    dispatcher: Dispatcher
    follower: Follower
    access: Access
    policy: Policy
    catalogue: Catalogue
    capacity: Capacity
    approvals: JobApprovals
    records: JobRecords
    watch: JobWatch
    tokens: JobTokens
    tasks: Tasks
    clock: Clock
