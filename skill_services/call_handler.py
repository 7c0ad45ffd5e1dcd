"""Verifies, admits and runs each call of a process, whichever RPC brought it."""

import asyncio
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import grpc
from opentelemetry.trace import SpanKind

from skillway.clock import SYSTEM_CLOCK
from skillway.contracts import json_text
from skillway.contracts.contract import Contract, Effect
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.job import Progress, ProgressSink
from skillway.contracts.secrets import MASK
from skillway.discovery.instances import Instance
from skillway.protos import skill_pb2
from skillway.skill_services.detached_runs import DetachedRuns
from skillway.skill_services.kept_outcomes import KeptOutcomes
from skillway.skill_services.liveness import Liveness
from skillway.skill_services.progress_relay import ProgressRelay
from skillway.skill_services.readiness import Readiness
from skillway.skill_services.runner import Runner, is_durable
from skillway.skill_services.shares import Shares
from skillway.skill_services.token_verifier import TokenVerifier
from skillway.transport import wire
from skillway.transport.tracing import Tracing

GATEWAYS_ONLY = "This skill runs calls from gateways only. Call it through one."
CALLS_PER_CALLER = 1024
# A gateway that is short of memory may leave the result of a write waiting for this long.
_KEPT_SECONDS = 600
_NO_PROGRESS = nullcontext()


class Rejected(Exception):
    """The call is not for this process. It has not started."""

    def __init__(self, status: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.status = status


class CallHandler:
    """The one entry point of a process's calls: `verify` first, and then `answer`."""

    def __init__(
        self,
        runners: Mapping[Instance, Runner],
        verifier: TokenVerifier,
        readiness: Readiness,
        liveness: Liveness,
        kept: KeptOutcomes,
        tracing: Tracing,
    ) -> None:
        self._served = {instance.id: (instance, runner) for instance, runner in runners.items()}
        self._verifier = verifier
        self._readiness = readiness
        self._liveness = liveness
        self._kept = kept
        self._tracing = tracing
        self._in_flight = {i.id: Shares(2 * CALLS_PER_CALLER, CALLS_PER_CALLER) for i in runners}
        self._draining = False
        self._detached = DetachedRuns(SYSTEM_CLOCK)

    async def drain(self) -> None:
        self._draining = True
        for calls in self._in_flight.values():
            while calls.taken:  # noqa: ASYNC110 (an event would cost every call)
                await asyncio.sleep(0.02)
        await self._detached.wait_until_stored()
        await self._kept.wait_until_collected()

    async def verify(self, request: skill_pb2.SkillServiceInvokeRequest, token: str) -> bool:
        """Raises `Rejected`, or returns whether the call may be cancelled once it has started."""
        if not await self._verifier.admits(token, request.skill):
            raise Rejected(grpc.StatusCode.UNAUTHENTICATED, GATEWAYS_ONLY)
        instance, runner = self._served.get(request.instance, (None, None))
        meant = request.skill, request.version, request.digest
        if not (
            instance and runner and meant == (instance.skill, instance.version, instance.digest)
        ):
            raise Rejected(grpc.StatusCode.NOT_FOUND, "That instance is not at this address.")
        # Cancelling is safe for a detached run, which goes on anyway, and for a durable skill.
        return (
            bool(request.run_id)
            or runner.contract.effect == Effect.READ
            or is_durable(runner.contract, request)
        )

    async def answer(
        self,
        request: skill_pb2.SkillServiceInvokeRequest,
        traceparent: str | None,
        listener: ProgressSink | None = None,
    ) -> skill_pb2.SkillServiceInvokeResponse:
        """Runs a verified call, or follows or forgets the detached run that it names."""
        instance, runner = self._served[request.instance]
        reads = runner.contract.effect == Effect.READ
        if not request.run_id:
            outcome = await self._run(instance, runner, request, traceparent, listener)
        elif request.action == skill_pb2.RUN_ACTION_FORGET:
            self._detached.forget(request.run_id)
            outcome = "null"
        else:
            if request.action != skill_pb2.RUN_ACTION_FOLLOW:
                work = partial(self._run, instance, runner, request, traceparent)
                self._detached.start(request.run_id, work, reads)
            outcome = await self._detached.follow(request.run_id, listener)
        if isinstance(outcome, Failure):
            response = skill_pb2.SkillServiceInvokeResponse(error=wire.failure_to_proto(outcome))
            size = response.ByteSize()
        else:
            response = skill_pb2.SkillServiceInvokeResponse(data_json=outcome)
            size = len(outcome) if outcome.isascii() else response.ByteSize()
        if not 0 < request.inline_bytes < size:
            return response
        kept = self._kept.keep(response, size, request.context.timeout if reads else _KEPT_SECONDS)
        return skill_pb2.SkillServiceInvokeResponse(kept=kept)

    async def _run(
        self,
        instance: Instance,
        runner: Runner,
        request: skill_pb2.SkillServiceInvokeRequest,
        traceparent: str | None,
        listener: ProgressSink | None,
    ) -> str | Failure:
        if refusal := self._admit(instance, request.context.caller):
            return refusal
        contract = runner.contract
        if listener and contract.has_secrets:
            listener = partial(_report_scrubbed, listener, contract, request.arguments_json)
        # A write that has begun gets its contract's time, however soon its caller gives up.
        timeout = request.context.timeout if contract.effect == Effect.READ else contract.timeout
        try:
            with self._tracing.span(f"skill {contract.name}", traceparent, SpanKind.SERVER) as span:
                span.set({"gen_ai.tool.name": contract.name, "skillway.version": contract.version})
                with ProgressRelay(listener) if listener else _NO_PROGRESS as report:
                    outcome = await runner.run(request, timeout, span, report)
                if isinstance(outcome, Failure):
                    span.fail(outcome.code)
                elif request.run_id and (token := request.context.access_token):
                    # Mask here, since the gateway that collects this may never have seen the token.
                    outcome = outcome.replace(token, MASK)
                return outcome
        finally:
            self._in_flight[instance.id].give_back(request.context.caller)

    def _admit(self, instance: Instance, caller: str) -> Failure | None:
        """Takes a slot for the call, or returns why it cannot run."""
        if (
            self._draining
            or not self._readiness.ready[instance]
            or instance in self._liveness.stuck
        ):
            return Failure(Code.UNAVAILABLE, Stage.EXECUTE, "The instance is not ready.", True)
        if not self._in_flight[instance.id].take(caller):
            message = (
                f"This caller has its share of {instance.skill}'s calls in flight "
                f"({CALLS_PER_CALLER} at most). Try again shortly."
            )
            return Failure(Code.OVERLOADED, Stage.EXECUTE, message, True)
        return None


def _report_scrubbed(
    listener: ProgressSink, contract: Contract, arguments_json: str, progress: Progress
) -> None:
    """Masks secret arguments in a progress message, since that is stored or shown."""
    message = contract.secrets.scrubbed(progress.message, json_text.loads(arguments_json))
    listener(replace(progress, message=message))
