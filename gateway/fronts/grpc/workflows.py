"""WorkflowService, which running durable skills call."""

import contextlib
from dataclasses import dataclass

from skillway.gateway.access import rules
from skillway.gateway.access.nesting import Parent
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Operation, Rule
from skillway.gateway.fronts.grpc.methods import Method
from skillway.gateway.jobs.durable_steps import RunOver
from skillway.gateway.jobs.scheduler import Scheduler
from skillway.protos import runtime_pb2 as pb
from skillway.transport import wire


@dataclass(frozen=True, slots=True)
class WorkflowService:
    _scheduler: Scheduler

    def methods(self) -> list[Method]:
        return [
            Method(Operation("Step", Rule.CALLER_OR_SKILL), pb.StepRequest, self._step),
            Method(Operation("Register", Rule.CALLER_OR_SKILL), pb.RegisterRequest, self._register),
        ]

    async def _step(self, request: pb.StepRequest, requester: Requester) -> pb.StepResponse:
        parent = _parent(requester)
        try:
            result, changed = await self._scheduler.step(
                parent, request.skill, request.arguments_json
            )
        except RunOver:
            return pb.StepResponse()
        return pb.StepResponse(result=wire.result_to_proto(result), changed=changed)

    async def _register(self, request: pb.RegisterRequest, by: Requester) -> pb.RegisterResponse:
        calls = [(call.skill, call.arguments_json) for call in request.compensations]
        with contextlib.suppress(RunOver):
            await self._scheduler.register(_parent(by), calls, request.failed)
        return pb.RegisterResponse()


def _parent(requester: Requester) -> Parent:
    if requester.identity.parent is None:
        raise rules.forbidden("Only a running durable skill may call this.")
    return requester.identity.parent
