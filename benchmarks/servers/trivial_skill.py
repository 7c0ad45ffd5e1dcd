"""The skill that every contender relays to, in two versions, and a slow one."""

import asyncio

from pydantic import BaseModel

from skillway import skill


class Sum(BaseModel):
    total: int


async def plus(a: int, b: int) -> Sum:
    """Add two whole numbers."""
    return Sum(total=a + b)


@skill(version="1.0.0", effect="read")
async def slow(seconds: float) -> None:
    """Answer after a while."""
    await asyncio.sleep(seconds)


skills = [skill(version=version, effect="read")(plus) for version in ("1.0.0", "1.1.0")]
