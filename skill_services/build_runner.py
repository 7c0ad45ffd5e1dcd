"""Serves a skill as one build of its version."""

from skillway.contracts.builds import as_build
from skillway.contracts.errors import Failure
from skillway.contracts.job import ProgressSink
from skillway.protos.skill_pb2 import SkillServiceInvokeRequest
from skillway.skill_services.runner import Runner, Stuck
from skillway.transport.tracing import Span


class BuildRunner:
    """Wraps a runner so that the mesh sees the build's contract, and the skill its own."""

    def __init__(self, runner: Runner, build: str) -> None:
        self.contract = as_build(runner.contract, build)
        self.ready_checks = runner.ready_checks
        self._runner = runner

    async def run(
        self,
        request: SkillServiceInvokeRequest,
        timeout: float,
        span: Span,
        report: ProgressSink | None,
    ) -> str | Failure:
        # The process behind a sidecar may refuse a call that is meant for another contract.
        own = self._runner.contract
        request.version, request.digest = own.version, own.digest
        return await self._runner.run(request, timeout, span, report)

    def stuck(self) -> Stuck | None:
        return self._runner.stuck()
