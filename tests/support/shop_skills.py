"""Skills for the tests of the console, the telemetry and the API's document."""

import asyncio
from typing import Literal

from pydantic import BaseModel, SecretStr

from skillway import Context, SkillError, skill

MARKUP = "<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">"


class Place(BaseModel):
    city: str


@skill(version="1.0.0", effect="read", name="stock_level", description=f"Count the shelf. {MARKUP}")
async def stock_level_1(item: str) -> dict[str, str]:
    return {"item": item}


@skill(version="1.1.0", effect="read", name="stock_level")
async def stock_level_2(item: str, aisle: int = 0) -> dict[str, str]:
    """A release that always crashes."""
    raise RuntimeError("The shelf fell over.")


@skill(version="1.0.0", effect="read", examples=[{"number": 7, "size": "large", "gift": False}])
async def echo(
    number: int,
    size: Literal["small", "large"] | None = None,
    gift: bool | None = None,
    place: Place | None = None,
    password: SecretStr | None = None,
) -> dict:
    """Give the arguments back."""
    return {"number": number, "size": size, "gift": gift, "place": place}


@skill(version="1.0.0", confirm=True)
async def refund(cents: int, note: str = "") -> dict:
    """Pay money back."""
    return {"paid": cents, "note": note}


@skill(version="1.0.0", effect="read", depends_on={"echo": "1"})
async def checkout(context: Context) -> None:
    """Call another skill, and then give up."""
    await context.invoke("echo", {"number": 1})
    raise SkillError("The till is closed.")


@skill(version="1.0.0", effect="read", timeout=0.05)
async def dawdle() -> None:
    """Take too long."""
    await asyncio.sleep(5)
