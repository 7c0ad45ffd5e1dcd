"""The two kinds of store, each with a way to read, clear and copy it."""

import secrets
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import psycopg


@dataclass(frozen=True)
class SqliteStore:
    path: Path

    @property
    def address(self):
        return str(self.path)

    def column(self, query):
        with closing(sqlite3.connect(self.path, timeout=30)) as sql:
            return [row[0] for row in sql.execute(query)]

    def clear(self, table):
        with closing(sqlite3.connect(self.path)) as sql, sql:
            sql.execute(f"DELETE FROM {table}")

    def copy(self):
        target = self.path.with_name(f"copy-{secrets.token_hex(4)}.db")
        with closing(sqlite3.connect(self.path)) as sql:
            sql.execute("VACUUM INTO ?", [str(target)])
        return SqliteStore(target)


@dataclass(frozen=True)
class PostgresStore:
    address: str

    def column(self, query):
        with psycopg.connect(self.address) as sql:
            return [row[0] for row in sql.execute(query)]

    def clear(self, table):
        with psycopg.connect(self.address) as sql:
            sql.execute(f"DELETE FROM {table}")

    def copy(self):
        """No gateway may be connected."""
        server, _, database = self.address.rpartition("/")
        target = f"copy_{secrets.token_hex(4)}"
        with psycopg.connect(f"{server}/template1", autocommit=True) as sql:
            sql.execute(f"CREATE DATABASE {target} TEMPLATE {database}")
        return PostgresStore(f"{server}/{target}")
