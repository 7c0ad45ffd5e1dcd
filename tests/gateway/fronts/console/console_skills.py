"""Skills for the console's tests, beside those of the shop."""

import asyncio
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, SecretStr

from skillway import Context, Contract, Skill, SkillError, skill

LONG_NAME = "quarterly_revenue_reconciliation_report_for_every_subsidiary"
NOTES = []


class Address(BaseModel):
    street: str
    floor: int | None = None


class Card(BaseModel):
    kind: Literal["card"]
    number: SecretStr


class Invoice(BaseModel):
    kind: Literal["invoice"]
    days: int


class Folder(BaseModel):
    name: str
    inner: "Folder | None" = None


@skill(version="1.0.0", effect="read")
async def enrol(
    name: str,
    nickname: str | None = "none given",
    height: float | None = None,
    password: SecretStr | None = None,
    address: Address | None = None,
    tags: list[str] | None = None,
    limits: dict[str, int] | None = None,
    payment: Annotated[Card | Invoice, Field(discriminator="kind")] | None = None,
    folder: Folder | None = None,
) -> dict:
    """Enrol a member."""
    return {"name": name, "nickname": nickname}


@skill(version="1.0.0")
async def note_add(text: str) -> int:
    """Keep a note, and count those with the same text."""
    NOTES.append(text)
    return NOTES.count(text)


@skill(version="1.0.0", effect="idempotent")
async def note_drop(text: str) -> None:
    """Drop a note."""


@skill(version="1.0.0", depends_on={"note_add": "1", "note_drop": "1"})
async def order_place(context: Context) -> None:
    """Take a step, and then fail."""
    await context.invoke("note_add", {"text": "order"})
    context.compensate("note_drop", {"text": "order"})
    raise SkillError("Out of stock.")


@skill(version="1.0.0", effect="read", timeout=120)
async def export(context: Context, until: str) -> str:
    """Report progress, and end once a file exists."""
    context.progress("Writing rows", 3, 4)
    while not await asyncio.to_thread(Path(until).exists):
        await asyncio.sleep(0.05)
    return "exported"


@skill(version="1.0.0", effect="read")
async def flaky(crash: bool = False) -> str:
    """Crash on request."""
    if crash:
        raise RuntimeError("Asked to.")
    return "fine"


def priced(name, version, total):
    async def price(arguments, context):
        await asyncio.sleep(arguments.get("seconds", 0))
        return {"total": total}

    fields = {field: {"type": "number"} for field in ("n", "seconds")}
    fields["size"] = {"type": ["null", "string"], "enum": [None, "s", "l"]}
    schema = {"type": "object", "properties": fields}
    contract = Contract(name, version, "Work out a price.", schema, effect="read")
    return Skill(contract, price)


skills = [
    priced(name, version, total)
    for name in ("price", "price_eu", LONG_NAME)
    for version, total in (("1.0.0", 10), ("1.1.0", 10), ("1.2.0", 99))
]
