"""Serves the contracts listed in $SKILLS, each with the handler that its `does` names."""

import asyncio
import json
import os
import time
import uuid
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random

from skillway import Contract, Skill, SkillError

runs = Counter()


async def answer(contract, arguments, context):
    return {"total": 3}


async def answer_slowly(contract, arguments, context):
    """For a stable version, beside which no canary seems slower by chance."""
    await asyncio.sleep(0.05)
    return {"total": 3}


async def crash(contract, arguments, context):
    raise RuntimeError("crash")


async def decline(contract, arguments, context):
    raise SkillError("Declined.")


async def decline_on_request(contract, arguments, context):
    return await (decline if "decline" in arguments else answer)(contract, arguments, context)


async def crash_on_cue(contract, arguments, context):
    """While there is a file with its name and version."""
    if Path(f"{contract.name}@{contract.version}").exists():
        raise RuntimeError("crash")
    return {"total": 3}


async def crash_on_cue_slowly(contract, arguments, context):
    await asyncio.sleep(0.05)
    return await crash_on_cue(contract, arguments, context)


async def tenth_off(contract, arguments, context):
    await asyncio.sleep(0.05)
    return {"price": 90}


async def tenth_off_sooner(contract, arguments, context):
    return {"price": 90}


async def tenth_left(contract, arguments, context):
    return {"price": 10}


async def judge_price(contract, arguments, context):
    with Path(f"judged-{arguments['skill']}").open("a") as file:
        file.write(json.dumps(arguments) + "\n")
    return {"score": int(arguments["data"]["price"] == 90)}


async def noisy(contract, arguments, context):
    """Only `total` and `owner` are the same each time. `cached` differs now and then."""
    call = contract.name, contract.version, arguments["number"]
    runs[call] += 1
    return {
        "total": arguments["number"],
        "owner": "a private result",
        "at": time.time(),
        "id": uuid.uuid4().hex,
        "cached": Random(f"{call} {runs[call]}").random() < 0.1,
    }


async def noisy_and_wrong(contract, arguments, context):
    """In one of ten answers."""
    found = await noisy(contract, arguments, context)
    return found | {"total": -1} if arguments["number"] % 10 == 3 else found


async def whose(contract, arguments, context):
    with Path(f"called-{contract.name}").open("a") as file:
        file.write(f"{context.caller} {context.user}\n")
    return {"total": 3}


async def call_others(contract, arguments, context):
    return {"builds": [(await context.invoke(name, {}))["build"] for name in contract.depends_on]}


async def tell_build(contract, arguments, context):
    return {"build": os.environ.get("SKILLWAY_BUILD")}


async def tell_build_slowly(contract, arguments, context):
    await asyncio.sleep(0.05)
    return await tell_build(contract, arguments, context)


def build(does, **fields):
    contract = Contract.from_dict(fields)
    return Skill(contract, partial(globals()[does], contract))


skills = [build(**spec) for spec in json.loads(os.environ["SKILLS"])]

if gate := os.environ["GATE"]:
    Path(gate).touch()
    while Path(gate).exists():
        time.sleep(0.02)
