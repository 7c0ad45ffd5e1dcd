"""Compares how each order was said to end with the ledger of its steps. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

STEPS = ("reserve", "charge", "ship")
COMPENSATIONS = {"reserve": "release", "charge": "refund"}
LONGEST_TAKEOVER_SECONDS = 30


@dataclass(frozen=True)
class Entry:
    """A line of the ledger: one run of a step or a compensation."""

    skill: str
    order: int
    job: str
    pid: int


@dataclass(frozen=True)
class Order:
    """What the caller of one order did and was told."""

    number: int
    meant_to_fail: bool
    # The job ids that its start requests returned.
    jobs: frozenset[str]
    # "success" or an error's code. None if it never ended.
    outcome: str | None
    # The steps and compensations that were said to have succeeded, and those of unknown outcome.
    confirmed: frozenset[str] = frozenset()
    doubted: frozenset[str] = frozenset()
    # The step processes that were killed between its start and its end.
    killed: frozenset[int] = frozenset()
    repeated_start: bool = False
    last_reply: str = ""

    @property
    def ending(self) -> str:
        if self.outcome is None:
            return "unfinished"
        if self.outcome == "success":
            return "done"
        return "in doubt" if self.doubted else "undone"


def violations(
    orders: Iterable[Order],
    ledger: Iterable[Entry],
    stored: Collection[tuple[str, str]],
    takeovers: Iterable[float],
) -> Iterator[str]:
    """`stored` holds the id and state of every job in the store at the end."""
    entries, known = defaultdict(list), set()
    for entry in ledger:
        entries[entry.order].append(entry)
    for order in orders:
        known |= order.jobs
        for fault in _faults(order, entries.pop(order.number, [])):
            yield f"order {order.number} {fault}: {order.last_reply}"
    for number in entries:
        yield f"order {number} ran, and no caller sent it"
    for job, state in stored:
        if state != "done":
            yield f"job {job} was left {state}"
        if job not in known:
            yield f"job {job} exists, and no caller was told of it"
    for seconds in takeovers:
        if seconds >= LONGEST_TAKEOVER_SECONDS:
            yield f"a dead gateway's jobs waited {seconds:.0f} s for another"


def _faults(order: Order, entries: Sequence[Entry]) -> Iterator[str]:
    runs = Counter(entry.skill for entry in entries)
    for skill, count in runs.items():
        if count > 1:
            yield f"ran {skill} {count} times"
    if (jobs := len(order.jobs | {entry.job for entry in entries})) != 1:
        yield f"has {jobs} jobs"
    if order.outcome is None:
        yield "never ended"
    elif order.outcome != "success":
        yield from _faults_of_undo(order, runs.keys())
        yield from _faults_of_doubt(order, entries)
    elif order.meant_to_fail or runs.keys() != set(STEPS):
        yield f"was reported as done, and ran {', '.join(runs) or 'nothing'}"


def _faults_of_undo(order: Order, ran: Collection[str]) -> Iterator[str]:
    for skill in sorted(order.confirmed.difference(ran)):
        yield f"reported {skill}, which is not in the ledger"
    for skill in sorted(set(ran) - order.confirmed - order.doubted):
        yield f"ran {skill}, and did not report it"
    for step in STEPS:
        undo = COMPENSATIONS.get(step)
        if step in ran and undo not in ran and not {step, undo} & order.doubted:
            yield f"failed, and left {step} in effect"
        if undo in ran and step not in ran:
            yield f"ran {undo} without {step}"


def _faults_of_doubt(order: Order, entries: Sequence[Entry]) -> Iterator[str]:
    if order.outcome == "outcome_unknown" and not order.doubted:
        yield "is in doubt about no write"
    if order.outcome != "outcome_unknown" and order.doubted.intersection(STEPS):
        yield f"hides a step's unknown outcome behind {order.outcome}"
    for skill in sorted(order.doubted):
        # A process may die after a write was sent to it and before it notes that in the ledger.
        pids = {entry.pid for entry in entries if entry.skill == skill}
        if not (pids <= order.killed if pids else order.killed):
            yield f"is in doubt about {skill}, whose process was not killed"
