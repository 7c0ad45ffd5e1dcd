"""Measures one row. The trees take turns, so that a busy moment of the machine falls on both."""

import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from benchmarks.load import cpu_seconds
from benchmarks.wide.closed_loop import WrongReply
from benchmarks.wide.deployment import Deployment
from benchmarks.wide.rows import Row
from benchmarks.wide.senders import Sender, sender

ROUNDS, SECONDS = 3, 0.4
_WARM_UP_SECONDS = 0.1
# A turn lasts until all requests in flight are answered, which takes many seconds in the slowest
# rows. Unless `--rounds` is given, no round begins once a row has taken this many times its plan.
_OVERRUN = 2.5


@dataclass(frozen=True)
class Cost:
    """One turn's CPU a request in µs, and its requests a second."""

    gateway: float
    skills: float
    client: float | None
    rate: float

    @property
    def total(self) -> float:
        return self.gateway + self.skills


async def measure(
    row: Row, targets: Sequence[Deployment], in_flight: int, rounds: int | None, seconds: float
) -> list[list[Cost]]:
    """For each target, its cost in each round."""
    costs: list[list[Cost]] = [[] for _ in targets]
    async with AsyncExitStack() as stack:
        senders = [await stack.enter_async_context(sender(row, t, in_flight)) for t in targets]
        for each in senders:
            await each.burst(1, _WARM_UP_SECONDS)
        turns = list(zip(targets, senders, costs, strict=True))
        give_up = time.monotonic() + _OVERRUN * ROUNDS * len(targets) * seconds
        for _ in range(rounds or ROUNDS):
            for target, each, measured in turns:
                measured.append(await _turn(row, target, each, in_flight, seconds))
            turns.reverse()
            if rounds is None and time.monotonic() > give_up:
                break
    return costs


async def _turn(row: Row, target: Deployment, by: Sender, in_flight: int, seconds: float) -> Cost:
    runs = target.runs()
    target.flush_audit()
    before, started = _cpu(target, by), time.perf_counter()
    requests = await by.burst(in_flight, seconds)
    rate = requests / (time.perf_counter() - started)
    if row.runs:
        target.flush_audit()
    gateway, skills, client = (
        (now - then) / requests * 1e6 for now, then in zip(_cpu(target, by), before, strict=True)
    )
    if (ran := target.runs() - runs) != requests * row.runs:
        raise WrongReply(f"At {target.name}, skills ran {ran} times for {requests} requests.")
    return Cost(gateway, skills, client if by.client_pid else None, rate)


def _cpu(target: Deployment, by: Sender) -> tuple[float, float, float]:
    return (
        cpu_seconds(target.gateway.process.pid),
        sum(cpu_seconds(process.pid) for process in target.skills),
        cpu_seconds(by.client_pid) if by.client_pid else 0,
    )
