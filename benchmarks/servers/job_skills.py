"""Durable skills that do nothing but make steps."""

from skillway import Context, skill


@skill(version="1.0.0", effect="write", confirm=False)
async def note(number: int) -> int:
    """A write that needs no approval."""
    return number


@skill(version="1.0.0", effect="write", confirm=True)
async def pay(number: int) -> int:
    """A write that needs an approval."""
    return number


@skill(version="1.0.0", durable=True, confirm=False, depends_on={"note": "1"})
async def three_steps(number: int, context: Context) -> int:
    """Make three writes in turn."""
    for _ in range(3):
        await context.invoke("note", {"number": number})
    return number


@skill(version="1.0.0", durable=True, confirm=False, depends_on={"pay": "1"})
async def held(number: int, context: Context) -> int:
    """Wait for an approval."""
    await context.invoke("pay", {"number": number})
    return number
