"""A call on its way in, and the record that it leaves."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, tzinfo
from enum import StrEnum
from typing import Any

from msgspec import Struct, field

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.limits import LABEL_CHARACTERS
from skillway.contracts.result import Result
from skillway.gateway.access.identity import Identity
from skillway.gateway.store.approvals import HeldCall
from skillway.transport.tracing import Span


class Origin(StrEnum):
    PROGRAM = "program"
    # A model wrote it, and a program that can ask its user passed it on.
    MODEL = "model"
    # A model wrote it in the gateway's own loop.
    CHAT = "chat"


def check_label(what: str, text: str) -> None:
    """Checks a session, user or idempotency key."""
    if not 0 < len(text) <= LABEL_CHARACTERS or not text.isprintable():
        message = f"{what} must be 1 to {LABEL_CHARACTERS} printable characters."
        raise Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, message)


@dataclass(frozen=True, slots=True)
class Requester:
    """What all calls of one request have in common."""

    identity: Identity
    session: str | None = None
    time_zone: tzinfo = UTC
    traceparent: str | None = None
    # Unix time at which the caller stops waiting.
    deadline: float | None = None

    @property
    def session_key(self) -> str | None:
        """Names the session in hashes and the store. No other caller or user has the same."""
        return self.private_key(self.session) if self.session else None

    def private_key(self, *names: str) -> str:
        owner = self.identity.caller, self.identity.user
        return hashlib.blake2s(json_text.encode((*owner, *names)), digest_size=20).hexdigest()


# From here on, a Struct: every call makes these, and a dataclass is several times slower to build.
class Call(Struct, frozen=True):
    requester: Requester
    skill: str
    arguments_json: str
    origin: Origin = Origin.PROGRAM
    version: str | None = None
    idempotency_key: str | None = None
    tool_call_id: str | None = None
    # Set only by `Approvals.answer`: the held call to which a person said yes.
    approved: HeldCall | None = None

    @property
    def unconfirmed_chat(self) -> bool:
        parent = self.requester.identity.parent
        in_chat = parent.unconfirmed_chat if parent else self.origin is Origin.CHAT
        return in_chat and self.approved is None

    @property
    def written_by_model(self) -> bool:
        return self.origin is not Origin.PROGRAM and self.approved is None


class Draw(Struct, frozen=True):
    """How a call came to be assigned its version."""

    # The route's revision at the draw, if every weighted version could have been drawn; for a
    # pinned session, the revision at which it was pinned. None for a version that was named.
    revision: int | None
    # The session was shown the assigned version's own contract.
    pinned: bool = False


class Plan(Struct, frozen=True):
    # The version assigned. Arguments are checked against it, and its signals count for it.
    contract: Contract
    # The versions that may take the call instead, the stable one first.
    fallbacks: tuple[Contract, ...] = ()
    draw: Draw = Draw(None)
    stable: str | None = None


class Attempt(Struct, frozen=True):
    version: str
    instance: str
    started_at: float
    seconds: float
    # None for a success.
    code: Code | None
    # False only if the handler provably never started.
    ran: bool


class CallRecord(Struct, frozen=True):
    """How a call ended, a refused one too. Metrics, audit and rollouts read nothing else."""

    id: str
    # A replayed result carries the trace of the first call, not this one.
    trace_id: str
    call: Call
    result: Result
    started_at: float
    seconds: float
    plan: Plan | None
    # As parsed and cleaned, and their text. Set even if they then failed validation.
    arguments: dict[str, Any] | None
    arguments_json: str | None
    attempts: tuple[Attempt, ...]
    # The result is that of an earlier call with the same idempotency key.
    replayed: bool
    # The caller left before the end.
    abandoned: bool

    @property
    def ran(self) -> bool:
        return any(attempt.ran for attempt in self.attempts)


class CallState(Struct):
    """What is known of a call so far. It ends as a `CallRecord`."""

    id: str
    call: Call
    span: Span
    started_at: float
    plan: Plan | None = None
    arguments: dict[str, Any] | None = None
    arguments_json: str | None = None
    attempts: list[Attempt] = field(default_factory=list)
    # The contract of the attempt that is under way.
    running: Contract | None = None
    # The ids of its nested calls that wait for a yes.
    held: list[str] = field(default_factory=list)
    replayed: bool = False
    abandoned: bool = False

    @property
    def ran(self) -> bool:
        return self.running is not None or any(attempt.ran for attempt in self.attempts)

    def end(self, result: Result, now: float) -> CallRecord:
        return CallRecord(
            self.id,
            self.span.trace_id,
            self.call,
            result,
            self.started_at,
            now - self.started_at,
            self.plan,
            self.arguments,
            self.arguments_json,
            tuple(self.attempts),
            self.replayed,
            self.abandoned,
        )
