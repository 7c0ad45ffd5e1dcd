"""A read and a write. The write notes each of its runs in a ledger that all instances share."""

import asyncio
import os
import random
import time
from pathlib import Path

from skillway import skill
from skillway.skill_services.served_stream import ServedStream

VERSION = os.environ["CHAOS_VERSION"]


def _told(fault: str) -> bool:
    return Path(f"{fault}-{os.getpid()}").exists()


def _fail_if_told() -> None:
    if _told("crash"):
        raise RuntimeError("told to crash")
    while _told("block"):
        time.sleep(0.01)


def _break_if_told(stream: ServedStream, message, take=ServedStream._take) -> None:
    """Ends the stream before or after a message, while the process and its connection live on."""
    chance = random.random() if _told("break") else 1
    if chance >= 0.1:
        take(stream, message)
    if chance < 0.2:
        raise ConnectionError("told to break")


ServedStream._take = _break_if_told


def _note(call: str) -> None:
    with Path("ledger").open("a") as ledger:
        ledger.write(f"{call} {os.getpid()}\n")


@skill(version=VERSION, effect="read")
async def look(call: str) -> str:
    """Answer with the call's own id."""
    _fail_if_told()
    await asyncio.sleep(0.02)
    return call


@skill(version=VERSION, effect=os.environ["CHAOS_WRITE_EFFECT"])
async def record(call: str) -> str:
    """Add the call's id to the ledger."""
    _fail_if_told()
    _note(call)
    # Leaves time to die between doing the work and saying so.
    await asyncio.sleep(0.15)
    return call
