"""Skills that every release must be able to serve, so they use only the first release's API."""

import asyncio
from pathlib import Path

from pydantic import SecretStr

import skillway
from skillway import Context, SkillError, skill


def note(label, event):
    with Path(f"{label}.runs").open("a") as runs:
        print(event, file=runs)


def versioned(name, version):
    @skill(name=name, version=version, effect="read", description=f"{name} {version}")
    async def answer() -> str:
        return version

    return answer


# A test that changes a route has a skill to itself, so that the tests pass in any order.
skills = [
    *(versioned("routed", version) for version in ("1.0.0", "1.1.0", "1.2.0", "1.3.0")),
    *(
        versioned(name, version)
        for name in ("undone", "pinned", "counted", "finishing", "switched_off")
        for version in ("1.0.0", "1.1.0")
    ),
]


@skill(version="1.0.0", effect="read")
async def whoami(context: Context) -> dict:
    """Say who calls, and which copy of skillway serves the call."""
    return {"caller": context.caller, "user": context.user, "package": skillway.__file__}


@skill(version="1.0.0", timeout=120)
async def send(label: str, until: str = "") -> str:
    """Write something, and finish once the file `until` exists."""
    note(label, "sent")
    while until and not Path(until).exists():
        await asyncio.sleep(0.02)
    return f"sent {label}"


@skill(version="1.0.0", confirm=True)
async def pay(label: str, pin: SecretStr, context: Context) -> str:
    """Pay, once a person has approved it."""
    note(label, f"paid by {context.user} with {pin.get_secret_value()}")
    return f"paid {label}"


@skill(version="1.0.0")
async def seat_hold(label: str, release: bool = False) -> None:
    """Hold a seat, or release it."""
    note(label, "released" if release else "held")


@skill(version="1.0.0", depends_on={"seat_hold": "1"})
async def seat_book(label: str, context: Context, declined: bool = False) -> str:
    """Book a seat, and release it if the card is declined."""
    await context.invoke("seat_hold", {"label": label})
    context.compensate("seat_hold", {"label": label, "release": True})
    if declined:
        raise SkillError("The card was declined.")
    return "booked"
