"""Opens SQLite or PostgreSQL, and brings its tables up to date."""

import sqlite3
import time
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from skillway.contracts.errors import SkillwayError

# For reads, and as many for writes. Searches and the probe take three more.
CONNECTIONS = 6
_DBOS_CONNECTIONS = 4
_MIGRATION_LOCK = 0x736B696C
_EXAMPLES = "Use sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE."


def open_engine(location: str) -> Engine:
    try:
        url = make_url(location) if "://" in location else URL.create("sqlite", database=location)
    except (ArgumentError, ValueError):
        raise SkillwayError(f"The store's URL cannot be read. {_EXAMPLES}") from None
    try:
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            engine = _sqlite(Path(str(url.database)).expanduser())
        elif url.get_backend_name() in ("postgres", "postgresql"):
            engine = _postgresql(url)
        else:
            raise SkillwayError(f"{url} cannot be a store. {_EXAMPLES}")
        _migrate(engine)
    except (DBAPIError, OSError) as error:
        cause = str(getattr(error, "orig", error)).strip().splitlines()[0]
        raise SkillwayError(f"Cannot open the store {url}: {cause}. Check --store.") from None
    except CommandError as error:
        message = f"A later release of skillway wrote the store {url} ({error}). Upgrade."
        raise SkillwayError(message) from None
    return engine


def engine_for_dbos(store: URL) -> Engine:
    """Its tables lie in a schema or a file of their own, since their names clash with ours."""
    if store.get_backend_name() == "sqlite":
        return _sqlite(Path(f"{store.database}.jobs"))
    return _postgresql(store, _DBOS_CONNECTIONS)


def _sqlite(path: Path) -> Engine:
    path.parent.mkdir(parents=True, exist_ok=True)
    # It holds the signing key.
    path.touch(mode=0o600)
    url = URL.create("sqlite", database=str(path))
    engine = create_engine(url, connect_args={"timeout": 5}, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        _use_wal(connection)
        connection.execute("PRAGMA synchronous=FULL")
        # Otherwise a deleted row, such as a held call with a password, stays in the file.
        connection.execute("PRAGMA secure_delete=ON")

    return engine


def _use_wal(connection: sqlite3.Connection) -> None:
    """When two gateways start on a new file, SQLite refuses one at once, whatever its timeout."""
    for tries_left in reversed(range(50)):
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not tries_left:
                raise
            time.sleep(0.05)


def _postgresql(url: URL, connections: int = 2 * CONNECTIONS + 3) -> Engine:
    timeout = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "5"}
    return create_engine(
        url.set(drivername="postgresql+psycopg", query=timeout | dict(url.query)),
        # A prepared statement belongs to one server connection, and PgBouncer in transaction mode
        # gives each transaction another.
        connect_args={"prepare_threshold": None},
        pool_size=connections,
        max_overflow=0,
        pool_pre_ping=True,
        hide_parameters=True,
    )


def _migrate(engine: Engine) -> None:
    config = Config()
    folder = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    with engine.begin() as connection:
        # Replicas may start at the same moment.
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
