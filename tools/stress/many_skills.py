"""A large catalogue."""

import os

from skillway import Contract, Skill

SCHEMA = {
    "type": "object",
    "properties": {"id": {"type": "string", "description": "Its id. " * 40}},
}


async def answer(arguments, context):
    return 0


skills = [
    Skill(
        Contract(f"team{n % 50}_report_{n}", "1.0.0", "Reports. " * 40, SCHEMA, effect="read"),
        answer,
    )
    for n in range(int(os.environ["SKILLS"]))
]
