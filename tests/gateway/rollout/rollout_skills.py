"""Skills whose version 1.1.0 goes wrong in the way that its name says."""

import asyncio
import random

from skillway import Contract, Skill, SkillError

INPUT = {"type": "object", "properties": {"unit": {"type": "string", "pattern": "^[a-z]+$"}}}
OUTPUT = {"properties": {"version": {"type": "string"}, "total": {}}, "required": ["total"]}


def answer(version, seconds=0.0):
    async def handler(arguments, context):
        await asyncio.sleep(seconds)
        return {"version": version, "total": 3}

    return handler


async def crash_half(arguments, context):
    if random.random() < 0.5:
        raise RuntimeError("crash")
    return {"version": "1.1.0", "total": 3}


async def omit_field(arguments, context):
    return {"version": "1.1.0"}


async def decline(arguments, context):
    raise SkillError("No.")


def pair(name, canary=None, seconds=0.0, effect="read", **changed):
    fields = {"description": "celsius", "input_schema": INPUT, "output_schema": OUTPUT}
    fields |= {"name": name, "effect": effect}
    newer = Contract(**{"version": "1.1.0", **fields, **changed})
    return [
        Skill(Contract(version="1.0.0", **fields), answer("1.0.0", seconds)),
        Skill(newer, canary or answer(newer.version, seconds)),
    ]


skills = [
    *pair("crashing", crash_half),
    *pair("incomplete", omit_field),
    *pair("slow", answer("1.1.0", 0.15), seconds=0.05),
    *pair("misleading", description="°C"),
    *pair("declining", decline),
    *pair("paused", crash_half),
    *pair("shadowed"),
    *pair("shadowed_crashing", crash_half),
    *pair("healthy"),
    *pair("overruled"),
    *pair("steered"),
    *pair("piped"),
    *pair("held_write", crash_half, effect="write", confirm=True),
    *pair(
        "renamed",
        version="2.0.0",
        input_schema={"properties": {"scale": {}}, "required": ["scale"]},
    ),
    Skill(
        Contract("report", "1.0.0", "Uses it.", {}, depends_on={"renamed": "1"}), answer("1.0.0")
    ),
]
