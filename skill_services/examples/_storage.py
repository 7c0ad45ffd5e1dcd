"""Where the examples keep their data, and whose it is."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import platformdirs

from skillway.contracts.errors import SkillwayError

_FORMAT = 1


def data_folder() -> Path:
    chosen = os.environ.get("SKILLWAY_EXAMPLES_DIR")
    folder = Path(chosen) if chosen else platformdirs.user_data_path("skillway") / "examples"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def owner(caller: str, user: str | None) -> str:
    """A key for one user of one caller, safe as a file name. Callers never share a user's key."""
    return hashlib.sha256(json.dumps([caller, user]).encode()).hexdigest()[:32]


class Database:
    """A SQLite file that any number of threads and instances may share."""

    def __init__(self, name: str, schema: Sequence[str]) -> None:
        self._path = data_folder() / f"{name}.sqlite3"
        with self.transaction() as connection:
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            if found == 0:
                for statement in (*schema, f"PRAGMA user_version = {_FORMAT}"):
                    connection.execute(statement)
            elif found != _FORMAT:
                raise SkillwayError(
                    f"{self._path} has format {found}, and this release reads {_FORMAT}. "
                    "Set SKILLWAY_EXAMPLES_DIR to another folder."
                )

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, timeout=20)) as connection, connection:
            # Lock at once, so that what a skill has checked still holds when it writes.
            connection.execute("BEGIN IMMEDIATE")
            yield connection
