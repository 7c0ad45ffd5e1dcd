"""What a step still waits for before it can pass. No I/O."""

from collections.abc import Sequence

from skillway.contracts.rollout import Rollout
from skillway.gateway.rollout.evidence import Evidence, Reading, Verdict

_MOST_NAMED = 10


def soak_left(rollout: Rollout, now: float) -> float:
    ends = (rollout.step_started_at + rollout.soak, rollout.step_deadline, rollout.deadline)
    return max(min(end for end in ends if end is not None) - now, 0)


def undecided(evidence: Evidence) -> list[Reading]:
    return [reading for reading in evidence.readings if reading.verdict is Verdict.UNDECIDED]


def doubt(rollout: Rollout, evidence: Evidence) -> str | None:
    """Why the canary may not pass, although no signal is worse."""
    parts = evidence.skills or {rollout.canary_name: evidence}
    if failing := [
        name for name, own in parts.items() if own.so_far.faults and not own.so_far.successes
    ]:
        return f"{listed(failing)} has had faults and no success on the canary"
    if evidence.outlasts_callers:
        return (
            f"callers give up on {rollout.canary_name} far more often "
            f"than on {rollout.stable_name}. "
            "It may be slower than their deadlines allow"
        )
    if evidence.judge_fails:
        return (
            f"the judge {rollout.judge} fails, or gives no score from 0 to 1. "
            "Its calls are in the audit log"
        )
    return None


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
    return ", ".join(names[:_MOST_NAMED]) + more
