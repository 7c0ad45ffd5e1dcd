"""Skills for the tests of jobs. Each notes its runs in the file `ledger`, and waits for files."""

import asyncio
import os
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from skillway import CallError, Context, SkillError, skill

VERSION = os.environ.get("VERSION", "1.0.0")
STEPS = dict.fromkeys(
    ("reserve", "release", "charge", "refund", "export", "pay", "inner", "plain"), "1"
)


def note(text):
    with Path("ledger").open("a") as ledger:
        ledger.write(f"{text}\n")


async def wait_for(name):
    while name and not Path(name).exists():
        await asyncio.sleep(0.01)


def step(name, effect, **fields):
    async def run(mark: str, context: Context, until: str = "", fail: bool = False) -> str:
        """A step."""
        note(f"{name} {mark}")
        context.progress("begun", 0, 2)
        try:
            await wait_for(until)
        except asyncio.CancelledError:
            note(f"{name} {mark} cancelled")
            raise
        if fail:
            raise SkillError(f"{name} says no.")
        context.progress("nearly", 1, 2)
        return f"{name} {mark} by {VERSION}"

    return skill(name=name, version=VERSION, effect=effect, timeout=120, **fields)(run)


async def follow(script, context):  # noqa: C901
    """Each line is a verb and its operands."""
    results = []
    for verb, *rest in script:
        if verb == "invoke":
            results.append(await context.invoke(*rest))
        elif verb == "try":
            try:
                results.append(await context.invoke(*rest))
            except CallError as error:
                results.append(error.error.code)
        elif verb == "compensate":
            context.compensate(*rest)
        elif verb == "random":
            results.append(await context.invoke(rest[0], {"mark": secrets.token_hex(4)}))
        elif verb == "gather":
            results.append(await asyncio.gather(*(follow(branch, context) for branch in rest)))
        elif verb == "group":
            async with asyncio.TaskGroup() as group:
                for branch in rest:
                    group.create_task(follow(branch, context))
        elif verb == "in_thread":
            await asyncio.to_thread(context.invoke, *rest)
        elif verb == "late_undo_in_thread":
            await asyncio.to_thread(_undo_late, context, *rest)
        elif verb == "oversize":
            await follow([[rest[0], rest[1], {"mark": "x" * 20_000_000}]], context)
        elif verb == "wait":
            note(f"waits for {rest[0]}")
            await wait_for(rest[0])
        elif verb == "sleep":
            await asyncio.sleep(rest[0])
        elif verb == "crash_on" and rest[0] == VERSION:
            raise RuntimeError
        elif verb == "die_on" and rest[0] == VERSION:
            os._exit(1)
        elif verb == "fail":
            raise SkillError("Declined.")
    return results


def _undo_late(context, mark):
    context.invoke("reserve", {"mark": mark, "until": f"{mark}-go"})
    time.sleep(0.02)
    context.compensate("release", {"mark": mark})


def workflow(name, timeout, steps):
    async def run(script: list[Any], context: Context) -> dict[str, Any]:
        """Follow a script."""
        return {"results": await follow(script, context), "job": context.job_id, "by": VERSION}

    fields = {"name": name, "timeout": timeout, "depends_on": steps, "confirm": False}
    return skill(version=VERSION, durable=True, **fields)(run)


@skill(version=VERSION, durable=True, depends_on={"reserve": "1", "release": "1", "charge": "1"})
def threaded(mark: str, until: str, context: Context) -> str:
    """A durable skill that is a plain function."""
    context.invoke("reserve", {"mark": mark})
    context.compensate("release", {"mark": mark})
    while not Path(until).exists():
        time.sleep(0.01)
    return context.invoke("charge", {"mark": mark})


@skill(version=VERSION, durable=True, confirm=False, depends_on=STEPS)
def pooled(mark: str, context: Context) -> None:
    """A plain function whose branches are threads. One is slow to register its compensation."""

    def slow():
        context.invoke("reserve", {"mark": mark})
        while not Path(mark).exists():
            time.sleep(0.01)
        context.compensate("release", {"mark": mark})

    def quick():
        context.invoke("charge", {"mark": mark, "until": f"{mark}-quick"})
        context.compensate("refund", {"mark": mark})
        context.invoke("export", {"mark": mark})

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda branch: branch(), (slow, quick)))


@skill(version=VERSION, confirm=False, depends_on={"pay": "1"})
async def plain(script: list[Any], context: Context) -> list[Any]:
    """A workflow that is not durable."""
    return await follow(script, context)


@skill(version=VERSION, effect="read")
async def sign_in(password: SecretStr, context: Context) -> None:
    """Tells too much."""
    context.progress(f"Signing in with {password.get_secret_value()}")


STEP_SKILLS = [
    sign_in,
    *(step(name, "write", confirm=False) for name in ("reserve", "charge")),
    *(step(name, "idempotent", confirm=False) for name in ("release", "refund")),
    step("export", "read"),
    step("pay", "write", confirm=True),
]
WORKFLOWS = [
    workflow("order", 120, STEPS),
    workflow("hurried", 6, STEPS),
    workflow("inner", 120, {name: major for name, major in STEPS.items() if name != "inner"}),
    threaded,
    pooled,
    plain,
]
