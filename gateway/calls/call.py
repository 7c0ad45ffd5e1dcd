"""A call on its way in."""

import hashlib
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from enum import StrEnum

from msgspec import Struct

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.job import ProgressSink
from skillway.contracts.limits import LABEL_CHARACTERS
from skillway.gateway.access.identity import Identity
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.calls.job_part import JobPart
from skillway.gateway.capacity.allowance import Allowance
from skillway.gateway.store.held_call import HeldCall


class Origin(StrEnum):
    """Who wrote a call's arguments."""

    PROGRAM = "program"
    # A model, through a program that can ask its user to confirm the call.
    MODEL = "model"
    # A model in the gateway's own chat loop.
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
    allowance: Allowance = field(default_factory=Allowance, compare=False)
    # The caller named no session, and `session` stands for all of its calls.
    implicit_session: bool = False
    on_progress: ProgressSink | None = None

    @property
    def session_key(self) -> str | None:
        """Names the session in hashes and the store. No other caller or user has the same."""
        return self.private_key(self.session) if self.session else None

    def private_key(self, *names: str) -> str:
        owner = self.identity.caller, self.identity.user
        return hashlib.blake2s(json_text.encode((*owner, *names)), digest_size=20).hexdigest()


# Values that every call makes are Structs, since a dataclass is several times slower to build.
class Call(Struct, frozen=True):
    """One request to run a skill, as it is handed to the dispatcher."""

    requester: Requester
    skill: str
    arguments_json: str
    origin: Origin = Origin.PROGRAM
    version: str | None = None
    idempotency_key: str | None = None
    tool_call_id: str | None = None
    # The held call that a person has approved. Fronts never set this.
    approved: HeldCall | None = None
    own_purpose: Purpose = Purpose.CALLER
    # The call came in one request together with others.
    batched: bool = False
    # A version, and the arguments as they were already cleaned for it.
    cleaned: tuple[Contract, str] | None = None
    # The caller asks for a job, and does not wait.
    as_job: bool = False
    # Set if a running job makes this call.
    job: JobPart | None = None

    @property
    def purpose(self) -> Purpose:
        """The nested calls of a compensation or a trial inherit its purpose."""
        parent = self.requester.identity.parent
        inherited = parent.purpose if parent else Purpose.CALLER
        return self.own_purpose if inherited is Purpose.CALLER else inherited

    @property
    def asked_version(self) -> str | None:
        """An exact version, a major one, or None for whichever the route gives."""
        parent = self.requester.identity.parent
        return parent.depends_on[self.skill] if parent else self.version

    @property
    def private_key(self) -> str | None:
        """The idempotency key, made unique to its caller, user and skill."""
        key = self.idempotency_key
        return None if key is None else self.requester.private_key(self.skill, key)

    @property
    def unconfirmed_chat(self) -> bool:
        parent = self.requester.identity.parent
        in_chat = parent.unconfirmed_chat if parent else self.origin is Origin.CHAT
        return in_chat and self.approved is None

    @property
    def written_by_model(self) -> bool:
        """Whether the arguments are a model's, and have not yet been cleaned and stored."""
        return self.origin is not Origin.PROGRAM and self.approved is None and self.job is None
