"""Compares what callers were told with what ran. No I/O."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

MAY_HAVE_RUN = ("outcome_unknown", "skill_crashed")


@dataclass(frozen=True)
class Observation:
    call: str
    is_write: bool
    # "success", an error's code, or how the request itself failed.
    outcome: str
    instance: str | None
    fault: str


def violations(
    told: Iterable[Observation], ledger: Iterable[str], broken: Collection[str]
) -> Iterator[str]:
    """`broken` holds the instances that were killed, frozen or made to crash."""
    runs = Counter(ledger)
    for answer in told:
        count, about = runs.pop(answer.call, 0), f"{answer.call} during {answer.fault}"
        if count > 1:
            yield f"write {about} ran {count} times"
        if answer.outcome == "success":
            if answer.is_write and not count:
                yield f"write {about} was reported as done, and is not in the ledger"
        elif not answer.is_write:
            yield f"read {about} was lost: {answer.outcome}"
        elif answer.outcome not in MAY_HAVE_RUN:
            ran = "ran, but was reported as not run" if count else "was lost"
            yield f"write {about} {ran}: {answer.outcome}"
        elif answer.instance not in broken:
            yield f"write {about} ended in {answer.outcome} on a sound instance"
    for call in runs:
        yield f"write {call} ran, and no caller sent it"
