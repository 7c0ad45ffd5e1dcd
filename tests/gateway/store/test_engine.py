import sqlite3
import threading
from contextlib import closing

from skillway.gateway.store.engine import open_engine


def test_what_sqlite_deletes_does_not_stay_in_its_file(tmp_path, monkeypatch):
    connect = sqlite3.dbapi2.connect

    def as_most_builds_do(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA secure_delete=OFF")
        return connection

    monkeypatch.setattr(sqlite3.dbapi2, "connect", as_most_builds_do)
    engine = open_engine(str(tmp_path / "store.db"))
    for statement in (
        "CREATE TABLE held (arguments TEXT)",
        f"INSERT INTO held VALUES ('{'hunter2 ' * 2000}')",
        "PRAGMA wal_checkpoint(TRUNCATE)",
        "DELETE FROM held",
    ):
        with engine.begin() as sql:
            sql.exec_driver_sql(statement)
    engine.dispose()
    assert b"hunter2" not in (tmp_path / "store.db").read_bytes()


def test_a_new_file_opens_while_another_gateway_is_creating_it(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store.db", check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        (ending := threading.Timer(0.3, other.commit)).start()
        try:
            open_engine(str(tmp_path / "store.db")).dispose()
        finally:
            ending.join()
        assert other.execute("SELECT count(*) FROM audit").fetchone() == (0,)
