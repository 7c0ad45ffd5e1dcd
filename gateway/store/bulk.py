"""Statements that take many rows at once, sent straight to the driver.

SQLAlchemy takes longer to prepare a row than the database takes to store it. `executemany` gives up
the GIL for each row, and then has to win it back from a busy event loop. So the rows go into one
`VALUES` list, whose columns both databases call `column1`, `column2` and so on.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, TypeVar

from sqlalchemy import Connection

T = TypeVar("T")

# Only a row's last value may be large, and it must be text or bytes.
Row = tuple[Any, ...]

_ROWS_PER_STATEMENT = 64
# SQLite keeps a compiled statement for each number of rows, with the values that it last had.
_BYTES_PER_STATEMENT = 64 * 1024


def change(sql: Connection, statement: str, rows: Iterable[Row]) -> int:
    """Runs an INSERT or UPDATE that has `VALUES {rows}` in it. Returns how many rows it changed."""
    return sum(cursor.rowcount for cursor in _execute(sql, statement, rows))


def fetch(sql: Connection, query: str, rows: Iterable[Row]) -> list[Row]:
    """Runs a query that has `VALUES {rows}` in it."""
    return [found for cursor in _execute(sql, query, rows) for found in cursor.fetchall()]


def groups(
    items: Iterable[T], size: Callable[[T], int], most_items: int, most_bytes: int
) -> Iterator[list[T]]:
    """Groups the items in order, within both limits. An oversize item gets a group to itself."""
    group: list[T] = []
    total = 0
    for item in items:
        own = size(item)
        if group and (total + own > most_bytes or len(group) == most_items):
            yield group
            group, total = [], 0
        group.append(item)
        total += own
    if group:
        yield group


def _execute(sql: Connection, statement: str, rows: Iterable[Row]) -> Iterator[Any]:
    driver: Any = sql.connection.driver_connection
    in_sqlite = sql.dialect.name == "sqlite"
    # psycopg's usual cursor would parse the statement's placeholders in Python each time.
    cursor = driver.cursor() if in_sqlite else sql.dialect.loaded_dbapi.RawCursor(driver)
    try:
        for some in groups(rows, _size, _ROWS_PER_STATEMENT, _BYTES_PER_STATEMENT):
            text = _with_marks(statement, len(some), len(some[0]), in_sqlite)
            yield cursor.execute(text, list(chain.from_iterable(some)))
    finally:
        cursor.close()


def _size(row: Sequence[Any]) -> int:
    return len(row[-1])


@lru_cache(8 * _ROWS_PER_STATEMENT)
def _with_marks(statement: str, rows: int, width: int, in_sqlite: bool) -> str:
    if in_sqlite and not statement.startswith("SELECT"):
        # OR FAIL saves SQLite from keeping a statement journal. None is needed, since an error
        # rolls back the whole transaction.
        statement = statement.replace(" ", " OR FAIL ", 1)
    marks = ["?" if in_sqlite else f"${number + 1}" for number in range(rows * width)]
    each = (", ".join(marks[start : start + width]) for start in range(0, len(marks), width))
    return statement.format(rows=f"({'), ('.join(each)})")
