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
        """Whether no caller is behind the call, who could answer for it or use its result."""
        return self not in (Purpose.CALLER, Purpose.COMPENSATION)


class Impact(StrEnum):
    """What a call has left behind."""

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
    # The ids of the approvals that it, or a call nested in it, waits for.
    held: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Parent:
    """The running attempt on whose behalf a skill makes a nested call."""

    call_id: str
    # The skills that led here, the direct parent last.
    chain: tuple[Contract, ...]
    session: str | None
    # Unix time after which it may make no more calls.
    deadline: float
    # It comes from chat, and no person has said yes to it.
    unconfirmed_chat: bool
    purpose: Purpose
    # By call id, in the order of their start. The dispatcher fills it in.
    steps: dict[str, Step]
    # The id of the outermost call.
    root_id: str
    # By rollout id, whether the workflow is on the canary's side. Its steps keep to that side.
    sides: dict[str, bool]

    @property
    def depends_on(self) -> Mapping[str, str]:
        return self.chain[-1].depends_on
