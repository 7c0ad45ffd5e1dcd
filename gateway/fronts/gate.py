"""Admits a request, the same way on every front, and records one that is turned away."""

from dataclasses import dataclass
from enum import Enum, auto

from skillway.clock import Clock
from skillway.contracts.errors import Failure, Refusal
from skillway.contracts.result import Result
from skillway.gateway.access import rules
from skillway.gateway.access.access import Access
from skillway.gateway.access.identity import NOBODY, Identity
from skillway.gateway.calls.call import Requester, check_label
from skillway.gateway.capacity.allowance import Allowance, Capacity
from skillway.gateway.dispatch.lifecycle import Lifecycle
from skillway.gateway.fronts.requests import Header, requester_of
from skillway.gateway.telemetry.auditing import Auditor
from skillway.gateway.telemetry.call_counts import CallCounts
from skillway.transport.tracing import Tracing


class Rule(Enum):
    """Who may use an operation."""

    # No key. It must reveal nothing about skills or callers.
    PUBLIC = auto()
    # Any known caller. The handler shows or does only what that caller's grants allow.
    CALLER = auto()
    # Any known caller, or a running skill that makes a nested call.
    CALLER_OR_SKILL = auto()
    # A caller that may call the skill which the request names.
    SKILL = auto()
    # An admin of that skill.
    ADMIN = auto()
    # An admin of the named skill. For a pattern, the handler checks each skill that matches.
    ADMIN_OF_MATCHES = auto()


@dataclass(frozen=True, slots=True)
class Operation:
    """One HTTP endpoint or gRPC method."""

    name: str
    rule: Rule = Rule.CALLER
    # False if the operation answers before the first snapshot has arrived, and during shutdown.
    needs_snapshot: bool = True
    # The operation runs a skill, so its refusals count in the metrics of calls.
    is_call: bool = False


class TurnedAway(Exception):
    """A refusal that has been recorded. The front only has to send its result."""

    def __init__(self, result: Result, failure: Failure) -> None:
        self.result = result
        self.failure = failure


class Gate:
    """Authenticates a request, checks its operation's rule, and gives it a memory allowance."""

    def __init__(
        self,
        access: Access,
        lifecycle: Lifecycle,
        capacity: Capacity,
        auditor: Auditor,
        counts: CallCounts,
        tracing: Tracing,
        clock: Clock,
    ) -> None:
        self._access = access
        self._lifecycle = lifecycle
        self._auditor = auditor
        self._counts = counts
        self._tracing = tracing
        self.capacity = capacity
        self.clock = clock

    def admit(
        self, operation: Operation, header: Header, skill: str = "", timeout: float | None = None
    ) -> "_Admission":
        """Use as `async with gate.admit(...) as requester`.

        A `Refusal`, on entering or from the block, comes out as `TurnedAway`.
        """
        return _Admission(self, operation, header, skill, timeout)

    async def authenticate(self, header: Header) -> Identity:
        if user := header("x-user-id") or None:
            check_label("X-User-Id", user)
        return await self._access.authenticate(header("authorization"), user)

    def check(self, operation: Operation, identity: Identity, skill: str) -> None:
        rule = operation.rule
        if identity.parent and rule is not Rule.CALLER_OR_SKILL:
            raise rules.forbidden("A skill's token is good for the gRPC method Invoke alone.")
        if rule is Rule.ADMIN or (rule is Rule.ADMIN_OF_MATCHES and "*" not in skill):
            rules.require_admin(identity, skill)
        elif rule is Rule.SKILL and skill not in identity.grants.skills:
            raise rules.not_allowed(identity, skill, "")
        if operation.needs_snapshot:
            # Calls in flight may still make nested ones while the gateway shuts down.
            if not identity.parent:
                self._lifecycle.require_open()
            self._lifecycle.require_snapshot()

    def turn_away(
        self, operation: Operation, who: Identity, header: Header, skill: str, failure: Failure
    ) -> TurnedAway:
        """Records a request that was refused outside the call path."""
        with self._tracing.span("refusal", header("traceparent")) as span:
            span.fail(failure.code)
        self._auditor.refusal(who, operation.name, skill, failure, span.trace_id)
        result = Result(skill[:80], span.trace_id, error=failure)
        if operation.is_call:
            self._counts.count(result)
        return TurnedAway(result, failure)


@dataclass(slots=True)
class _Admission:
    gate: Gate
    operation: Operation
    header: Header
    skill: str
    timeout: float | None
    identity: Identity = NOBODY
    allowance: Allowance | None = None

    async def __aenter__(self) -> Requester:
        if self.operation.rule is Rule.PUBLIC:
            return Requester(NOBODY)
        try:
            self.identity = await self.gate.authenticate(self.header)
            self.gate.check(self.operation, self.identity, self.skill)
            allowance, now = (
                Allowance(self.gate.capacity, self.identity.caller),
                self.gate.clock.time(),
            )
            requester = requester_of(self.identity, self.header, self.timeout, now, allowance)
        except Refusal as refusal:
            raise self._turned_away(refusal) from None
        self.allowance = allowance.retain()
        return requester

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self.allowance:
            self.allowance.release()
        if isinstance(error, Refusal):
            raise self._turned_away(error) from None

    def _turned_away(self, refusal: Refusal) -> TurnedAway:
        return self.gate.turn_away(
            self.operation, self.identity, self.header, self.skill, refusal.failure
        )
