"""Skills whose behaviour a test controls. Each notes its runs in the file `runs` of its folder."""

import asyncio
import os
import time
from pathlib import Path

from skillway import Contract, Skill, SkillError

VERSION = os.getenv("PROBE_VERSION", "1.0.0")
ANYTHING = {"type": "object", "additionalProperties": True}


def note(event, arguments):
    with Path("runs").open("a") as runs:
        runs.write(f"{event} {arguments.get('id')} {os.getpid()}\n")


async def probe(arguments, context):
    """Sleeps, waits for a file, fails or dies, as its arguments say."""
    note("start", arguments)
    try:
        await asyncio.sleep(arguments.get("sleep", 0))
        while "until" in arguments and not Path(arguments["until"]).exists():
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        note("cancelled", arguments)
        raise
    if arguments.get("die") in (True, VERSION):
        os._exit(1)
    if arguments.get("crash") in (True, os.getpid()):
        raise RuntimeError("a private detail")
    if "refuse" in arguments:
        raise SkillError(arguments["refuse"])
    note("end", arguments)
    return {
        "arguments": arguments,
        "pid": os.getpid(),
        "caller": context.caller,
        "user": context.user,
        "session": context.session,
        "key": context.idempotency_key,
        "trace_id": context.trace_id,
        "time_left": context.deadline - time.time(),
        "padding": "x" * arguments.get("padding", 0),
    }


def threaded(arguments, context):
    note("start", arguments)
    while not Path(arguments["until"]).exists():
        time.sleep(0.1)


def contract(name, effect, **more):
    description = f"Probe {name}, as version {VERSION} describes it."
    return Contract(name, VERSION, description, ANYTHING, effect=effect, **more)


skills = [
    Skill(contract("look", os.getenv("PROBE_LOOK_EFFECT", "read"), timeout=120), probe),
    Skill(contract("send", "write", timeout=120), probe),
    Skill(contract("pay", "write", confirm=True), probe),
    Skill(contract("hasty_look", "read", timeout=0.5), probe),
    Skill(contract("hasty_send", "write", timeout=0.5), probe),
    Skill(contract("threaded", "read", timeout=120), threaded),
    Skill(contract("quick_threaded", "read"), lambda arguments, context: "done"),
]
