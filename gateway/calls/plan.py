"""Which versions may take a call."""

from msgspec import Struct

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.rollout import Rollout, Source
from skillway.gateway.access.identity import Token
from skillway.gateway.calls.call import Call
from skillway.gateway.calls.outcome import AttemptOutcome
from skillway.transport.tracing import Span


class Draw(Struct, frozen=True):
    """How a call came to be assigned its version."""

    # The route's revision at the draw, if every weighted version could have been drawn; for a
    # pinned session, the revision at which it was pinned. Otherwise None.
    revision: int | None
    # The session was shown the assigned version's own contract.
    pinned: bool = False
    # The caller chose among the versions, by naming one or its major version.
    named: bool = False
    # The same for all calls that were drawn as one: those of a session, or of one workflow.
    unit: str | None = None
    in_session: bool = False
    # The call's session was taken off the canary.
    sent_back: bool = False


class Plan(Struct, frozen=True):
    """A call's assigned version, and the versions that may take the call in its place."""

    # The assigned version. Arguments are checked against it, and rollouts count the call for it.
    contract: Contract
    # The versions that may take the call now, in the order in which they are tried.
    versions: tuple[Contract, ...]
    draw: Draw
    # The version that this caller's calls go back to: the stable one, or its stand-in.
    stable: str
    # The contract that the caller knows, which a fallback must not break. None if only the
    # assigned version may serve the call.
    relied_on: Contract | None = None
    # The drained version, if the assigned one stands in for it.
    stands_in_for: Contract | None = None
    # The skill's rollout, if one is under way.
    rollout: Rollout | None = None
    # During the watch after a promotion, the earlier version. A read that faults is retried on it.
    previous: Contract | None = None

    @property
    def despite_ejection(self) -> str:
        """The version that keeps the call even if all of its instances are ejected.

        A rollout's first users stay on the canary, because they are there to see how it fails.
        """
        trying = self.rollout and self.rollout.source is Source.FIRST
        return self.contract.version if trying else self.stable

    @classmethod
    def only(cls, contract: Contract) -> "Plan":
        """A plan with no fallbacks, as for a call that names its version."""
        return cls(contract, (contract,), Draw(None, named=True), contract.version)


class AcceptedCall(Struct, frozen=True):
    """A call that has been authorized, planned and validated, and may now be sent."""

    id: str
    call: Call
    span: Span
    started_at: float
    plan: Plan
    # Only the text is kept, since parsed values can take thirty times its memory.
    arguments_json: str
    # For a skill under `upstreams`.
    access_token: Token | None = None
    # For a job that is taken up again: the attempts so far that may have run.
    earlier: tuple[AttemptOutcome, ...] = ()


def accepts(contract: Contract, arguments_json: str) -> bool:
    return contract.input_validator.is_valid(json_text.loads(arguments_json))
