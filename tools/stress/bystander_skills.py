"""What the bystander calls, in a process that no large value delays."""

import asyncio

from skillway import skill


@skill(version="1.0.0", effect="read", provides=["greeting"])
async def hello() -> dict[str, str]:
    """Answers at once."""
    return {"greeting": "Hello."}


@skill(version="1.0.0", effect="read")
async def wait(seconds: float = 0) -> float:
    """Answers after a while."""
    await asyncio.sleep(seconds)
    return seconds
