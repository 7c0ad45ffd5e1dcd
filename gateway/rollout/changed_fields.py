"""Decides from the counts of `comparison` which fields a canary has changed. No I/O."""

import math
from collections.abc import Iterable, Mapping, Sequence

from skillway.contracts.rollout import Rollout, Source
from skillway.gateway.rollout.evidence import Evidence
from skillway.gateway.rollout.sequential import Sample, log_odds_worse

# At most one unchanged version in this many is paused, over all of its fields.
_ODDS_TO_PAUSE = 100
_CHANGED_IN_EVERY_CALL = 2


def changed_fields(rollout: Rollout, evidence: Evidence) -> list[str]:
    """The changed fields. A replay reports them only at its end, so one pause names them all."""
    totals, replay = evidence.totals, rollout.source is Source.REPLAY
    if replay and not totals.events["replay_done"]:
        return []
    fields = clearly_changed(
        totals.odd_canary, totals.odd_stable, 2 if replay else 1, rollout.accept
    )
    if replay:
        plain = (name for name in totals.odd_canary if _plainly_changed(evidence, name))
        fields = sorted({*fields, *not_accepted(plain, rollout.accept)})
    return fields


def _plainly_changed(evidence: Evidence, field: str) -> bool:
    """Whether the field differed in every call, or the canary only faulted.

    A replay may be too short for the statistical test, and gets no further calls.
    """
    skill, _, path = field.partition(" ")
    own, count = evidence.skills.get(skill, evidence), evidence.totals.odd_canary[field]
    if path == "error" and own.so_far.faults and not own.so_far.successes:
        return True
    # Among many skills, a single call of one of them may differ by chance.
    enough = min(_CHANGED_IN_EVERY_CALL, evidence.totals.events["compared"])
    return count == own.totals.events["replayed"] >= enough


def clearly_changed(
    odd_canary: Mapping[str, int],
    odd_stable: Mapping[str, int],
    stable_answers: int,
    accept: Sequence[str],
) -> list[str]:
    """`stable_answers` is how many stable answers in each call could be the odd one: 1 or 2."""
    enough = math.log(_ODDS_TO_PAUSE * max(len(odd_canary.keys() | odd_stable.keys()), 1))
    changed = (
        name
        for name, count in odd_canary.items()
        if log_odds_worse(Sample(count, 1), Sample(odd_stable.get(name, 0), stable_answers))
        >= enough
    )
    return not_accepted(changed, accept)


def not_accepted(names: Iterable[str], accept: Sequence[str]) -> list[str]:
    """Accepting a field also accepts the fields nested in it."""
    starts = tuple(f"{accepted}{mark}" for accepted in accept for mark in ".[")
    return sorted(
        name
        for name in names
        if not any(f"{text}.".startswith(starts) for text in (name, name.partition(" ")[2]))
    )
