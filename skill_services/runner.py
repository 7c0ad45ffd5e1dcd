"""What a served process needs from each skill, whichever language it is written in."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from skillway.contracts.contract import Contract
from skillway.contracts.errors import Failure
from skillway.contracts.job import ProgressSink
from skillway.protos.skill_pb2 import SkillServiceInvokeRequest
from skillway.transport.tracing import Span

ReadyCheck = Callable[[], Awaitable[bool]]


@dataclass(frozen=True, slots=True)
class Stuck:
    """Why a skill cannot run calls, and probably will not until it is restarted."""

    reason: str
    # False for a sidecar, which gains nothing by ending itself.
    in_this_process: bool


class Runner(Protocol):
    """Runs the calls of one version of one skill."""

    contract: Contract
    # All must pass. A check that several skills share is run once for all of them.
    ready_checks: Sequence[ReadyCheck]

    async def run(
        self,
        request: SkillServiceInvokeRequest,
        timeout: float,
        span: Span,
        report: ProgressSink | None,
    ) -> str | Failure:
        """The data as JSON, or a failure. `unavailable` and `overloaded` mean it never started."""

    def stuck(self) -> Stuck | None:
        """Why the skill is stuck, if it is. Called several times a second, so it does no I/O."""


def is_durable(contract: Contract, request: SkillServiceInvokeRequest) -> bool:
    """Whether to run it durably. A rollout's copy of a call is no job, so it runs plainly."""
    return contract.durable and bool(request.context.job_id)
