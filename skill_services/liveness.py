"""Finds the skills that are stuck, and reports them to the log and to health probes.

A blocked event loop needs no detection here, since it answers neither a probe nor a gateway.
"""

import logging
from collections.abc import Mapping

from grpc_health.v1 import health, health_pb2

from skillway.discovery.instances import Instance
from skillway.skill_services.runner import Runner

log = logging.getLogger(__name__)

UPDATE_SECONDS = 0.5
SKILL_SERVICE = "skillway.v1.SkillService"
# Unlike the other names, this one keeps serving during a drain.
LIVENESS_SERVICE = "liveness"

_Health = health_pb2.HealthCheckResponse


class Liveness:
    """Owns the statuses of the gRPC health service. Gateways watch the one named `process`."""

    def __init__(
        self, runners: Mapping[Instance, Runner], status: health.aio.HealthServicer, process: str
    ) -> None:
        self.stuck: set[Instance] = set()
        self._runners = runners
        self._status = status
        self._process = process
        self._draining = False

    async def start(self) -> None:
        await self._status.set(self._process, _Health.SERVING)
        await self.update()

    async def update(self) -> None:
        """Call every `UPDATE_SECONDS`."""
        for instance, runner in self._runners.items():
            stuck = runner.stuck()
            if stuck and instance not in self.stuck:
                self.stuck.add(instance)
                log.error("%s is stuck, and takes no calls: %s", runner.contract, stuck.reason)
            elif not stuck and instance in self.stuck:
                self.stuck.remove(instance)
                log.info("%s is no longer stuck", runner.contract)
        await self._set(LIVENESS_SERVICE, not self.stuck)
        for name in (health.OVERALL_HEALTH, SKILL_SERVICE):
            await self._set(name, not (self.stuck or self._draining))

    async def announce_stop(self) -> None:
        """Reports the drain in the health service, which gateways see sooner than Consul."""
        self._draining = True
        await self.update()
        # A stuck process is stopped in order to restart it. NOT_SERVING would tell gateways of a
        # drain, upon which another version may stand in.
        stopping = _Health.UNKNOWN if self.stuck else _Health.NOT_SERVING
        await self._status.set(self._process, stopping)

    async def _set(self, name: str, serving: bool) -> None:
        await self._status.set(name, _Health.SERVING if serving else _Health.NOT_SERVING)
