"""A read and a write. The write notes each of its runs in a ledger that all instances share."""

import asyncio
import os
from pathlib import Path

from skillway import skill

VERSION = os.environ["CHAOS_VERSION"]


def _crash_if_told() -> None:
    if Path(f"crash-{os.getpid()}").exists():
        raise RuntimeError("told to crash")


def _note(call: str) -> None:
    with Path("ledger").open("a") as ledger:
        ledger.write(f"{call} {os.getpid()}\n")


@skill(version=VERSION, effect="read")
async def look(call: str) -> str:
    """Answer with the call's own id."""
    _crash_if_told()
    await asyncio.sleep(0.02)
    return call


@skill(version=VERSION, effect=os.environ["CHAOS_WRITE_EFFECT"])
async def record(call: str) -> str:
    """Add the call's id to the ledger."""
    _crash_if_told()
    _note(call)
    # Leaves time to die between doing the work and saying so.
    await asyncio.sleep(0.15)
    return call
