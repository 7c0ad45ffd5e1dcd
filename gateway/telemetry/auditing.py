"""Turns calls, chats, answers and changes into rows of the audit log, with their secrets masked."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from msgspec import Struct

from skillway.clock import Clock
from skillway.contracts import json_text
from skillway.contracts.contract import Contract, Effect
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.route import Route
from skillway.contracts.secrets import MASK
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.identity import Identity
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.calls.outcome import AttemptOutcome, Ending, started_effect
from skillway.gateway.calls.plan import AcceptedCall
from skillway.gateway.calls.record import CallRecord, new_id
from skillway.gateway.store.audit import AuditLog
from skillway.gateway.store.audit_rows import STARTED, SUCCESS, AuditRow, Kind
from skillway.gateway.store.held_call import HeldCall
from skillway.gateway.telemetry.trials import counted_as, trial_of

FORMAT = 1
_READ_ARGUMENT_CHARACTERS = 8192
_CHARACTERS_WHEN_BEHIND = 512
_MESSAGE_CHARACTERS = 2000
_LABEL_CHARACTERS = 256
# `usage` reads a chat's tokens as PostgreSQL's INTEGER, and a larger number would fail the report.
_MOST_TOKENS = 2**31 - 1


class ModelRequest(Struct, frozen=True):
    """One step of a chat, with any retries of it."""

    started_at: float
    seconds: float
    input_tokens: int
    output_tokens: int
    # None if it succeeded.
    code: str | None


class ChatFailure(Struct, frozen=True):
    """Why a chat failed. Its code may be the model server's own."""

    code: str
    stage: Stage
    message: str


class ChatRecord(Struct, frozen=True):
    """How one chat request ended. It holds nothing that the user or the model said."""

    trace_id: str
    started_at: float
    seconds: float
    identity: Identity
    session: str | None
    model: str
    input_tokens: int
    output_tokens: int
    # The model server gave no counts for some request, so the gateway estimated them.
    tokens_estimated: bool
    # The name and version of each skill that the model was shown.
    offered: Sequence[tuple[str, str]]
    model_requests: Sequence[ModelRequest]
    # It got the stored answer of an earlier request with the same idempotency key.
    replayed: bool
    failure: ChatFailure | None


def shown_arguments(catalogue: Catalogue, call: AcceptedCall | CallRecord, valid: bool) -> str:
    """The arguments as JSON, without what any version of the skill calls secret."""
    if call.plan is None or call.arguments_json is None:
        # With no contract to go by, a password cannot be told from the rest.
        return "null"
    view = catalogue.snapshot.get(call.plan.contract.name)
    versions = (call.plan.contract, *(view.contracts.values() if view else ()))
    secretive = [contract for contract in versions if contract.has_secrets]
    if not secretive:
        return call.arguments_json
    if not valid:
        # The secret may be the very field that is misspelt or misplaced.
        return json_text.dumps(dict.fromkeys(json_text.loads(call.arguments_json), MASK))
    arguments = json_text.loads_exactly(call.arguments_json)
    for contract in secretive:
        arguments = contract.secrets.masked(arguments)
    return json_text.dumps(arguments)


@dataclass(frozen=True, slots=True)
class Auditor:
    _log: AuditLog
    _catalogue: Catalogue
    _clock: Clock
    _random: Random

    def intent_row(self, accepted: AcceptedCall, version: Contract) -> AuditRow:
        """Says that the version is about to run. The call's own row later replaces it."""
        arguments = json_text.Raw(shown_arguments(self._catalogue, accepted, valid=True))
        details = {"arguments": arguments}
        return _call_row(accepted, STARTED, accepted.span.trace_id, version.version, details)

    async def catch_up(self) -> None:
        await self._log.catch_up()

    async def intent(self, accepted: AcceptedCall, version: Contract) -> None:
        await self._log.write_now(self.intent_row(accepted, version))

    def call(self, record: CallRecord) -> None:
        result, error = record.result, record.result.error
        valid = error is None or error.code is not Code.INVALID_ARGUMENTS
        # A replay's are in the log already, and a judge's hold another call's result.
        own = not record.call.purpose.is_trial or record.call.purpose is Purpose.SHADOW
        text = shown_arguments(self._catalogue, record, valid) if own else "null"
        changed = started_effect(record.attempts) is not Effect.READ or bool(record.job_id)
        # Reads do not wait for a log that is behind, so they give it less to write.
        most = _CHARACTERS_WHEN_BEHIND if self._log.is_behind else _READ_ARGUMENT_CHARACTERS
        arguments = json_text.Raw(text) if changed or len(text) <= most else text[:most] + "..."
        details: dict[str, Any] = {
            "arguments": arguments,
            "seconds": record.seconds,
            "instance": result.instance,
            "attempts": [_attempt(attempt) for attempt in record.attempts],
            "replayed": record.replayed,
        }
        if error:
            details |= _described(error) if own else {"stage": error.stage}
        if record.job_id:
            details["job"], details["resumed"] = record.job_id, record.resumed
        if trial := trial_of(record):
            details["rollout"] = trial
        if counted := counted_as(record):
            details["counted"] = counted
        outcome = error.code.value if error else SUCCESS
        # A call that reached no instance still counts for the version that it was meant for.
        version = result.version or (record.plan.contract.version if record.plan else None)
        row = _call_row(record, outcome, record.trace_id, version, details)
        self._log.write_soon(row, ends_intent=changed)

    def chat(self, record: ChatRecord) -> None:
        failure = record.failure
        details: dict[str, Any] = {
            "format": FORMAT,
            "seconds": record.seconds,
            "session": record.session,
            "model": _label(record.model) or None,
            "input_tokens": min(record.input_tokens, _MOST_TOKENS),
            "output_tokens": min(record.output_tokens, _MOST_TOKENS),
            "tokens_estimated": record.tokens_estimated,
            "offered": [{"skill": skill, "version": version} for skill, version in record.offered],
            "model_requests": record.model_requests,
            "replayed": record.replayed,
        }
        row = AuditRow(
            new_id(record.started_at, self._random),
            record.started_at,
            Kind.CHAT.value,
            record.identity.caller,
            "",
            _label(failure.code) if failure else SUCCESS,
            record.trace_id,
            record.identity.user,
            None,
            json_text.dumps(details | _described(failure) if failure else details),
        )
        self._log.write_soon(row)

    def answer(self, by: Identity, held: HeldCall, *, approved: bool) -> None:
        details = {
            "approval_id": held.id,
            "arguments": json_text.Raw(held.shown_json),
            "asked_by": {"caller": held.caller, "user": held.user},
        }
        outcome = "approved" if approved else "declined"
        who = by.caller, by.user
        self._event(Kind.APPROVAL, who, held.skill, outcome, details, held.version, held.trace_id)

    def route(self, route: Route) -> None:
        change = route.change
        details = {"revision": route.revision, "weights": route.weights, "message": change.reason}
        self._event(Kind.ROUTE, (change.by, change.user), route.skill, change.action.value, details)

    def refusal(self, who: Identity, request: str, skill: str, error: Failure, trace: str) -> None:
        details = {"request": _label(request), **_described(error)}
        by = who.caller, who.user
        self._event(Kind.REFUSAL, by, _label(skill), error.code.value, details, None, trace)

    def _event(
        self,
        kind: Kind,
        who: tuple[str, str | None],
        skill: str,
        outcome: str,
        details: dict[str, Any],
        version: str | None = None,
        trace_id: str = "",
    ) -> None:
        caller, user = who
        text = json_text.dumps({"format": FORMAT, **details})
        now = self._clock.time()
        row = (
            new_id(now, self._random),
            now,
            kind.value,
            caller,
            skill,
            outcome,
            trace_id,
            user,
            version,
        )
        self._log.write_soon(AuditRow(*row, text))


def _call_row(
    record: AcceptedCall | CallRecord,
    outcome: str,
    trace_id: str,
    version: str | None,
    details: dict[str, Any],
) -> AuditRow:
    call = record.call
    identity = call.requester.identity
    details |= {
        "format": FORMAT,
        "origin": call.origin,
        "session": call.requester.session,
        "parent": identity.parent.call_id if identity.parent else None,
    }
    if call.purpose is not Purpose.CALLER:
        details["purpose"] = call.purpose
    if identity.verified:
        # A token's roles and claims are in no config file, and replays and `rules test` need them.
        details["roles"], details["claims"] = identity.roles, identity.claims.recorded
        if not identity.claims.roles_recorded:
            details["roles"], details["roles_cut"] = identity.grants.roles, True
    if call.approved:
        details["approval_id"] = call.approved.id
    is_rerun = call.purpose is Purpose.REPLAY or call.own_purpose is Purpose.SHADOW
    return AuditRow(
        record.id,
        record.started_at,
        Kind.REPLAY.value if is_rerun else Kind.CALL.value,
        identity.caller,
        call.skill if record.plan else _label(call.skill),
        outcome,
        trace_id,
        identity.user,
        version,
        json_text.dumps(details),
    )


def _attempt(attempt: AttemptOutcome) -> dict[str, Any]:
    code = None
    if attempt.ending is not Ending.SUCCEEDED:
        # Without a failure, it was the gateway that stopped waiting.
        code = attempt.failure.code if attempt.failure else Code.TIMEOUT
    return {
        "version": attempt.contract.version,
        "instance": attempt.instance,
        "started_at": attempt.started_at,
        "seconds": attempt.seconds,
        "code": code,
        "ran": attempt.ran,
    }


def _described(error: Failure | ChatFailure) -> dict[str, Any]:
    return {"stage": error.stage, "message": error.message[:_MESSAGE_CHARACTERS]}


def _label(text: str) -> str:
    # PostgreSQL refuses a NUL, and with it the whole batch.
    return repr(text[:_LABEL_CHARACTERS])[1:-1]
