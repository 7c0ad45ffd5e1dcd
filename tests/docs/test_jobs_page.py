"""Follows what the manual says about jobs, as a reader would."""

import json
import re

import psycopg
import pytest

from tests.support.snippets import page
from tools.harness.postgres import Postgres
from tools.harness.processes import eventually

ORDERS = "skillway.skill_services.examples.orders"
KEYS = {"SHOP_KEY": "shop-key", "MARIA_KEY": "maria-key"}
HEADER = "order_id,item,quantity,total_usd,status"


@pytest.mark.slow
@pytest.mark.manual("jobs.md", "Run something long", "States", "Requests")
def test_an_export_is_started_and_followed(reader, manual):
    dev, export, curl = manual.take("sh")
    reader.shell(dev)
    reader.gateway.wait_for("order_export")
    followed = reader.shell(export)
    assert HEADER in followed
    assert followed.splitlines()[-1].split()[1:3] == ["order_export", "done"]
    assert "done Exported (4 of 4)\n" + HEADER in reader.python(*manual.take("python"))

    job, repeat = (json.loads(reader.shell(curl)) for _ in range(2))
    assert repeat["id"] == job["id"]
    assert job.keys() == json.loads(*manual.take("json")).keys()
    assert "cancelled" in reader.shell(
        """skillway jobs $(skillway call order_export '{"pause_seconds": 120}' --job) --cancel"""
    )


@pytest.mark.manual("jobs.md", "Report progress")
def test_the_scan_reports_its_progress(reader, manual):
    reader.python(*manual.take("python"))
    scan = "import archive, skillway.testing as t\n"
    scan += "t.invoke(archive.archive_scan, {'years': [2026]}, on_progress=print).unwrap()"
    assert reader.python(scan) == "Scanning 2026 (0 of 1)\n"


@pytest.mark.manual("jobs.md", "Write a workflow that survives a crash", "Test it")
def test_the_booking_passes_its_test_unless_the_id_is_random(reader, manual):
    seats, test = manual.take("python")
    reader.python(seats)
    reader.python(test)
    reader.python(seats.replace("context.job_id", "__import__('uuid').uuid4()"))
    with pytest.raises(AssertionError, match="AssertionError"):
        reader.python(test)


@pytest.mark.slow
@pytest.mark.manual("jobs.md", "Wait for a manager")
def test_a_large_order_waits_for_the_manager(mesh, reader, manual):
    order, approve = manual.take("sh")
    mesh.environment |= KEYS
    mesh.serve(ORDERS)
    config = mesh.write("gateway.yaml", *manual.take("yaml"))
    gateway = mesh.gateway("--config", config, key=KEYS["SHOP_KEY"])
    mesh.environment["SKILLWAY_URL"] = gateway.url
    gateway.wait_for("order_place")

    def job(job_id):
        return gateway.get(f"/v1/jobs/{job_id}").json

    def account():
        data = gateway.invoke("order_list").data
        return [order["status"] for order in data["orders"]], data["wallet_usd"]

    held = gateway.invoke("order_place", {"item": "notebook", "quantity": 16}).json["error"]
    assert held["code"] == "approval_required"
    own_yes = gateway.request("POST", f"/v1/approvals/{held['approval_id']}", {"approve": True})
    assert own_yes.code == "forbidden"
    reader.shell(approve.replace("ID --approve", f"{held['approval_id']} --decline"))
    error = eventually(lambda: job(held["details"]["job_id"])["result"])["error"]
    assert error["details"]["steps"][-1] == {"skill": "order_approve", "outcome": "forbidden"}
    assert "Already undone by payment_refund, order_cancel." in error["message"]
    assert account() == (["cancelled"], 100)

    job_id = reader.shell(order).strip()
    approval_id = eventually(lambda: job(job_id)["approval_id"])
    assert job(job_id)["state"] == "waiting"
    assert approval_id in gateway.cli("approvals", key=KEYS["MARIA_KEY"]).stdout
    reader.shell(approve.replace("ID", approval_id))
    assert eventually(lambda: job(job_id)["result"])["status"] == "success"
    assert account() == (["paid", "cancelled"], 20)


@pytest.mark.slow
@pytest.mark.manual("examples.md", "An order that waits")
def test_a_waiting_order_needs_no_backup_of_the_file_beside_the_store(mesh, reader, manual):
    mesh.serve(ORDERS)
    gateway = mesh.gateway()
    mesh.environment["SKILLWAY_URL"] = gateway.url
    gateway.wait_for("order_place")
    with pytest.raises(AssertionError, match="approval_required"):
        reader.shell(*manual.take("sh"))
    [job] = gateway.get("/v1/jobs").json["jobs"]

    gateway.process.stop()
    assert (mesh.folder / "store.db.jobs").exists()
    for path in mesh.folder.glob("store.db.jobs*"):
        path.unlink()
    gateway.process.start()
    gateway.wait_until_ready()
    gateway.wait_for("order_place")
    reader.shell(f"skillway approvals {job['approval_id']} --approve")
    assert json.loads(reader.shell(f"skillway jobs {job['id']} --wait"))["status"] == "paid"


@pytest.mark.slow
def test_a_user_who_may_not_create_schemas_is_given_one(mesh):
    [remedy] = re.findall(r"`(CREATE SCHEMA .+?)`", page("operating.md"))
    with Postgres() as postgres, psycopg.connect(postgres.url, autocommit=True) as admin:
        admin.execute("CREATE USER the_user; GRANT ALL ON SCHEMA public TO the_user")
        mesh.serve(ORDERS)
        gateway = mesh.gateway(store=postgres.url.replace("skillway@", "the_user@"))
        gateway.wait_for("order_place")
        assert gateway.invoke("order_place", {"item": "pen"}).code == "unavailable"
        assert "the schema `dbos`" in gateway.process.log
        assert gateway.invoke("order_list").data["orders"] == []

        admin.execute(remedy)
        assert gateway.invoke("order_place", {"item": "pen"}).data["status"] == "paid"
        gateway.process.stop()
