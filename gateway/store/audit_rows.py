"""A row of the audit log."""

from enum import StrEnum
from typing import NamedTuple

from skillway.contracts.errors import Code

# The outcome of a write's row until the write has ended.
STARTED = "started"
SUCCESS = "success"
# The outcomes that count as failures. A call that is held for approval has not failed.
FAILURES = tuple(code.value for code in Code if code is not Code.APPROVAL_REQUIRED)


class Kind(StrEnum):
    CALL = "call"
    # One request to the chat endpoint, with what its model was offered and the tokens it used.
    CHAT = "chat"
    # An earlier call, run again to try a version.
    REPLAY = "replay"
    APPROVAL = "approval"
    ROUTE = "route"
    # A request other than a call that was turned away.
    REFUSAL = "refusal"


class AuditRow(NamedTuple):
    """In the order of the table's columns. `details` is a JSON object with all the rest."""

    id: str
    at: float
    kind: str
    caller: str
    skill: str
    outcome: str
    trace_id: str
    user: str | None
    version: str | None
    details: str
