"""Turns calls, answers and changes into rows of the audit log, with their secrets masked."""

import random
import time
from typing import Any

from skillway.contracts import json_text
from skillway.contracts.contract import Effect
from skillway.contracts.errors import Code, Failure
from skillway.contracts.route import Route
from skillway.contracts.secrets import MASK, masked
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.identity import Identity
from skillway.gateway.calls.call import CallRecord, CallState
from skillway.gateway.store.approvals import HeldCall
from skillway.gateway.store.audit import AuditLog, AuditRow, Kind

FORMAT = 1
STARTED = "started"
_READ_ARGUMENT_CHARACTERS = 8192
_MESSAGE_CHARACTERS = 2000
_LABEL_CHARACTERS = 256


def new_id() -> str:
    """Ids rise with time, which keeps the table's index cheap to extend."""
    return f"{time.time_ns() // 1000:013x}{random.getrandbits(60):015x}"


def shown_arguments(catalogue: Catalogue, call: CallState | CallRecord, valid: bool) -> str:
    """The arguments as JSON, without what any version of the skill calls secret."""
    if call.plan is None or call.arguments is None or call.arguments_json is None:
        # With no contract to go by, a password cannot be told from the rest.
        return "null"
    view = catalogue.snapshot.get(call.plan.contract.name)
    versions = (call.plan.contract, *(view.contracts.values() if view else ()))
    secretive = [contract for contract in versions if contract.has_secrets]
    if not secretive:
        return call.arguments_json
    if not valid:
        # The secret may be the very field that is misspelt or misplaced.
        return json_text.dumps(dict.fromkeys(call.arguments, MASK))
    arguments = json_text.loads_exactly(call.arguments_json)
    for contract in secretive:
        arguments = masked(arguments, contract.input_schema)
    return json_text.dumps(arguments)


class Auditor:
    def __init__(self, log: AuditLog, catalogue: Catalogue) -> None:
        self._log = log
        self._catalogue = catalogue

    async def intent(self, state: CallState) -> None:
        """Committed before a write is sent, so that it outlives the gateway."""
        arguments = json_text.Raw(shown_arguments(self._catalogue, state, valid=True))
        version = state.plan.contract.version if state.plan else None
        details = {"arguments": arguments}
        row = _call_row(state, STARTED, state.span.trace_id, version, details)
        await self._log.write_now(row)

    def call(self, record: CallRecord) -> None:
        result, error = record.result, record.result.error
        valid = error is None or error.code is not Code.INVALID_ARGUMENTS
        text = shown_arguments(self._catalogue, record, valid)
        arguments: Any = json_text.Raw(text)
        whole = record.ran and record.plan and record.plan.contract.effect != Effect.READ
        if len(text) > _READ_ARGUMENT_CHARACTERS and not whole:
            arguments = text[:_READ_ARGUMENT_CHARACTERS] + "..."
        details = {
            "arguments": arguments,
            "seconds": record.seconds,
            "instance": result.instance,
            "attempts": record.attempts,
            "replayed": record.replayed,
        }
        if error:
            details |= _described(error)
        outcome = error.code.value if error else "success"
        self._log.write_soon(_call_row(record, outcome, record.trace_id, result.version, details))

    def answer(self, by: Identity, held: HeldCall, approved: bool, trace_id: str) -> None:
        details = {
            "approval_id": held.id,
            "arguments": json_text.Raw(held.shown_json),
            "asked_by": {"caller": held.caller, "user": held.user},
        }
        outcome = "approved" if approved else "declined"
        who = by.caller, by.user
        self._event(Kind.APPROVAL, who, held.skill, outcome, details, held.version, trace_id)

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
        row = (new_id(), time.time(), kind.value, caller, skill, outcome, trace_id, user, version)
        self._log.write_soon(AuditRow(*row, text))


def _call_row(
    record: CallState | CallRecord,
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
    if call.approved:
        details["approval_id"] = call.approved.id
    return AuditRow(
        record.id,
        record.started_at,
        "call",
        identity.caller,
        call.skill if record.plan else _label(call.skill),
        outcome,
        trace_id,
        identity.user,
        version,
        json_text.dumps(details),
    )


def _described(error: Failure) -> dict[str, Any]:
    return {"stage": error.stage, "message": error.message[:_MESSAGE_CHARACTERS]}


def _label(text: str) -> str:
    # PostgreSQL refuses a NUL, and with it the whole batch.
    return repr(text[:_LABEL_CHARACTERS])[1:-1]
