"""The skills that the cases call."""

import asyncio
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, SecretStr, WithJsonSchema

from skillway import skill

HOST = r"^((?!-)[A-Za-z0-9-]{1,63}(?<!-)\.?)+$"


class Leaf(BaseModel):
    field: str
    equals: int


class And(BaseModel):
    all: list["Filter"] = Field(min_length=1)


class Or(BaseModel):
    all: list["Filter"] = Field(min_length=1)
    any: bool = True


class Not(BaseModel):
    all: list["Filter"] = Field(max_length=1)
    negated: bool = True


Filter = Leaf | And | Or | Not


class Row(BaseModel):
    id: int
    name: str


@skill(version="1.0.0", effect="read")
async def find(where: Filter) -> int:
    """Takes a tree."""
    return 0


@skill(version="1.0.0", effect="read")
async def ping(
    hosts: list[Annotated[str, WithJsonSchema({"type": "string", "pattern": HOST})]],
) -> int:
    """Takes names whose pattern backtracks."""
    return len(hosts)


@skill(version="1.0.0", effect="write")
async def upload(rows: list[Row], password: SecretStr) -> int:
    """Takes rows beside a secret."""
    return len(rows)


@skill(version="1.0.0", effect="read")
async def count(rows: list[Row], seconds: float = 0) -> int:
    """Takes rows."""
    await asyncio.sleep(seconds)
    return len(rows)


@skill(version="1.0.0", effect="write")
async def save(text: str, seconds: float = 0) -> int:
    """Takes a text."""
    await asyncio.sleep(seconds)
    return len(text)


@skill(version="1.0.0", effect="read")
async def blob(size: int, first: str = "x") -> str:
    """Gives a text."""
    return first + "x" * size


@skill(version="1.0.0", effect="read")
async def table(rows: int) -> list[dict[str, int]]:
    """Gives rows."""
    return [{"n": 1}] * rows


@skill(version="1.0.0", effect="write", timeout=120)
def export(mark: str, size: int) -> str:
    """Gives a text, and notes that it ran."""
    with Path("exports").open("a") as ledger:
        ledger.write(f"{mark}\n")
    return "x" * size
