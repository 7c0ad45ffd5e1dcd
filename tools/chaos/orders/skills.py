"""A durable order and its steps. Every step and compensation is a write that keeps a ledger."""

import asyncio
import os
from pathlib import Path

from skillway import Context, Skill, SkillError, skill

_STEPS = ("reserve", "charge", "ship", "release", "refund")


def _note(file: str, name: str, number: int, job: str) -> None:
    with Path(file).open("a") as ledger:
        ledger.write(f"{name} {number} {job} {os.getpid()}\n")


def _step(name: str) -> Skill:
    async def run(number: int, job: str) -> None:
        """Add this step of the order to the ledger."""
        _note("ledger", name, number, job)
        # Leaves time to die between doing the work and saying so.
        await asyncio.sleep(0.25)
        _note("finished", name, number, job)

    effect = os.environ["CHAOS_WRITE_EFFECT"]
    return skill(name=name, version="1.0.0", effect=effect, confirm=False, timeout=120)(run)


async def order(number: int, fails: bool, context: Context) -> int:
    """Reserve, charge and ship, or fail before shipping."""
    _note("workflows", "order", number, str(context.job_id))
    arguments = {"number": number, "job": context.job_id}
    await context.invoke("reserve", arguments)
    context.compensate("release", arguments)
    await context.invoke("charge", arguments)
    context.compensate("refund", arguments)
    if fails:
        raise SkillError("Out of boxes.")
    await context.invoke("ship", arguments)
    return number


if os.environ["CHAOS_ROLE"] == "workflow":
    _fields = {"confirm": False, "timeout": 90, "depends_on": dict.fromkeys(_STEPS, "1")}
    skills = [skill(version="1.0.0", durable=True, **_fields)(order)]
else:
    skills = [_step(name) for name in _STEPS]
