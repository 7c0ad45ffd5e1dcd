"""The skills of the wide benchmark. They count their runs, which exposes any cached reply."""

from collections import Counter

from pydantic import BaseModel

from skillway import Context, skill

VERSIONS = ("1.0.0", "1.1.0")
_runs: Counter[str] = Counter()


class Sum(BaseModel):
    total: int


class Record(BaseModel):
    id: int
    title: str
    price: float
    in_stock: bool


class Page(BaseModel):
    records: list[Record]


async def plus(a: int, b: int) -> Sum:
    """Add two whole numbers."""
    _runs["plus"] += 1
    return Sum(total=a + b)


async def deposit(a: int, b: int) -> Sum:
    """Pay an amount into an account."""
    _runs["deposit"] += 1
    return Sum(total=a + b)


async def delegate(a: int, b: int, context: Context) -> Sum:
    """Have another skill do the work."""
    _runs["delegate"] += 1
    return Sum(**await context.invoke("plus", {"a": a, "b": b}))


async def mirror(records: list[Record]) -> Page:
    """Give back the records."""
    _runs["mirror"] += 1
    return Page(records=records)


@skill(version="1.0.0", effect="read")
async def runs() -> int:
    """Count the runs of the other skills."""
    return _runs.total()


skills = [
    made
    for version in VERSIONS
    for made in (
        skill(version=version, effect="read")(plus),
        skill(version=version, effect="write")(deposit),
        skill(version=version, effect="read", depends_on={"plus": "1"})(delegate),
        skill(version=version, effect="read")(mirror),
    )
]
SPLIT = sorted({made.contract.name for made in skills})
NAMES = [*SPLIT, runs.contract.name]
