"""Idempotency keys hold only within a store, so all live gateways of a mesh must share one."""

import sqlite3
from contextlib import closing

import pytest

from tests.guarantees.scenario import serve_stable, spec
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("copied", [False, True])
def test_a_gateway_with_another_store_refuses_to_start_until_the_first_has_stopped(mesh, copied):
    first = mesh.gateway()
    serve_stable(mesh, first, spec("send", effect="write"))
    if copied:
        with closing(sqlite3.connect(mesh.folder / "store.db")) as store:
            store.execute("VACUUM INTO ?", [str(mesh.folder / "other.db")])
            latest = "SELECT at FROM heartbeats"
            (then,) = store.execute(latest).fetchone()
            eventually(lambda: store.execute(latest).fetchone()[0] > then + 7)
    second = mesh.gateway(store="other.db", wait=False)

    def refused():
        if second.is_ready():
            pytest.fail("It serves beside a gateway with another store.")
        return second.process.popen.poll() is not None

    second.process.wait_until(refused)
    assert second.process.popen.returncode == 1
    assert all(words in second.process.log for words in ("another store", "--store"))
    assert "Traceback" not in second.process.log
    assert first.invoke("send").code == "success"

    first.process.stop()
    second.process.start()
    second.wait_until_ready()
