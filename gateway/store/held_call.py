"""A call that waits for a person's yes, and what became of it."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

from skillway.contracts.result import Result


class ApprovalState(StrEnum):
    WAITING = "waiting"
    APPROVED = "approved"
    DECLINED = "declined"
    EXPIRED = "expired"
    # It can no longer run as it was asked for.
    VOID = "void"


@dataclass(frozen=True, slots=True)
class Approver:
    caller: str
    user: str | None
    # All that it was known as when it said yes, such as "role:manager".
    names: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class HeldCall:
    id: str
    created_at: float
    expires_at: float
    caller: str
    user: str | None
    roles: tuple[str, ...]
    session: str | None
    origin: str
    skill: str
    version: str
    digest: str
    # What the caller gave as `version`, which decides whether this one is still open to it.
    asked_version: str | None
    # Exactly what will be sent.
    arguments_json: str
    # The same with secrets masked, for the person who is asked.
    shown_json: str
    idempotency_key: str | None
    fingerprint: str | None
    traceparent: str
    # The route's revision under which its version was drawn, if it was.
    drawn_at: int | None
    claims_json: str = "{}"
    # The defaults of the fields that it leaves out, for the person who is asked.
    defaults_json: str = "{}"
    # A workflow made the call.
    nested: bool = False
    compensation: bool = False
    # For each rule that holds it, who may approve. Empty if it needs only its asker's yes.
    by: tuple[tuple[str, ...], ...] = ()
    approvers: tuple[Approver, ...] = ()
    # It has every yes that it needs, and waits only for its user's token.
    approved: bool = False
    # The same for repeats of one call, which share an approval while it is open.
    repeat_key: str | None = None
    # Raised by each change, so that two answers cannot both build on the same state.
    revision: int = 0
    # The job that waits for the answer, and that then runs the call itself.
    job_id: str | None = None

    @property
    def trace_id(self) -> str:
        return self.traceparent.split("-")[1]

    def unmet(self, by: tuple[tuple[str, ...], ...]) -> list[tuple[str, ...]]:
        """Those of the groups from which nobody has said yes."""
        names = {name for approver in self.approvers for name in approver.names}
        return [group for group in by if names.isdisjoint(group)]

    def without_secrets(self) -> Self:
        return replace(self, arguments_json="", claims_json="{}", fingerprint=None, repeat_key=None)


@dataclass(frozen=True, slots=True)
class EndedCall:
    """A held call that can no longer be answered."""

    held: HeldCall
    state: ApprovalState
    # Why it was declined or is void.
    reason: str = ""
    result: Result | None = None
    # If an approved call has no result by then, its gateway has died.
    running_until: float = 0
