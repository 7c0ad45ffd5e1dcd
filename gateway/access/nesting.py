"""What ties the calls that a skill makes to the call that it is serving."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum, auto

from skillway.contracts.contract import Contract


class Purpose(StrEnum):
    """Why a call is made. Only `CALLER` spends the caller's rate limit."""

    CALLER = "caller"
    COMPENSATION = "compensation"
    SHADOW = "shadow"
    REPLAY = "replay"
    JUDGE = "judge"

    @property
    def is_trial(self) -> bool:
        """Whether the gateway makes the call for a rollout, with no caller waiting for it."""
        return self not in (Purpose.CALLER, Purpose.COMPENSATION)


class Impact(StrEnum):
    """Whether a call has taken effect."""

    NONE = auto()
    # It may or may not have taken effect.
    UNKNOWN = auto()
    DONE = auto()


@dataclass(frozen=True, slots=True)
class Step:
    """A nested call that matters to its workflow: it changed something, may have, or is held."""

    skill: str
    impact: Impact
    compensation: bool = False
    # The ids of the approvals that this step, or a call nested in it, waits for.
    held: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Parent:
    """The running attempt on whose behalf a skill makes a nested call."""

    call_id: str
    # The skills that led here, the direct parent last.
    chain: tuple[Contract, ...]
    session: str | None
    # Unix time after which the skill may make no more nested calls.
    deadline: float
    # Whether the call comes from chat without a person's confirmation.
    unconfirmed_chat: bool
    purpose: Purpose
    # The nested calls so far, by call id and in order of start. The dispatcher fills this in.
    steps: dict[str, Step]
    # The id of the outermost call.
    root_id: str
    # By rollout id, whether the workflow is on the canary's side. Its steps keep to that side.
    sides: dict[str, bool]

    @property
    def depends_on(self) -> Mapping[str, str]:
        return self.chain[-1].depends_on
