"""Serves the contracts listed in $SKILLS. Each run is noted in the file `runs` of the folder."""

import asyncio
import contextlib
import json
import os
import time
from functools import partial
from pathlib import Path

from skillway import CallError, Contract, Skill, SkillError


async def act(does, arguments, context):
    """Does what its version always `does`, and then what the arguments ask for."""
    asked = does | arguments
    with Path("runs").open("a") as runs:
        runs.write(f"start {asked.get('id')} {os.getpid()}\n")
    started_at = time.time()
    if "hang_once" in asked and not Path(asked["hang_once"]).exists():
        Path(asked["hang_once"]).touch()
        await asyncio.Event().wait()
    for step in asked.get("steps", ()):
        await take(step, context)
    if asked.get("end") == "hang":
        await asyncio.Event().wait()
    if asked.get("end") == "die":
        os._exit(1)
    if asked.get("end") == "crash":
        raise RuntimeError("crash")
    if asked.get("end") == "decline":
        raise SkillError("Declined.")
    return {"key": context.idempotency_key, "pid": os.getpid(), "started_at": started_at}


async def take(step, context):
    """One step of a workflow."""
    match step:
        case ["invoke", name, call_id]:
            await context.invoke(name, {"id": call_id})
        case ["try", name, call_id]:
            with contextlib.suppress(CallError):
                await context.invoke(name, {"id": call_id})
        case ["compensate", name, call_id]:
            context.compensate(name, {"id": call_id})
        case ["wait_for_file", name]:
            Path(f"{name}-awaited").touch()
            while not Path(name).exists():
                await asyncio.sleep(0.02)


def build(does, **fields):
    return Skill(Contract.from_dict(fields), partial(act, does))


skills = [build(**spec) for spec in json.loads(os.environ["SKILLS"])]
