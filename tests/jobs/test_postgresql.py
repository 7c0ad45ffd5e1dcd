import pytest

from tests.jobs.conftest import Shop, invoke, undo
from tests.support.system_programs import system_program
from tools.harness.pgbouncer import pgbouncer
from tools.harness.postgres import Postgres
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def own_postgres():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture
def bouncer(own_postgres):
    with pgbouncer(system_program("pgbouncer", "pgbouncer"), own_postgres.url) as url:
        yield url


def test_replicas_take_over_a_job_on_postgresql(mesh, postgres):
    shop = Shop(mesh, store=postgres.url)
    job_id = shop.order(invoke("reserve", "a", until="go"), invoke("pay", "a"))
    shop.noted("a", "reserve")
    killed, shop.gateway = shop.gateway, shop.another_gateway()
    killed.process.kill()
    shop.let_go("go")
    shop.answer(job_id)
    assert shop.result(job_id)["status"] == "success"
    assert shop.ledger("a") == ["reserve", "pay"]


def test_jobs_run_wait_and_are_taken_over_behind_pgbouncer(bouncer, mesh):
    shop = Shop(mesh, store=bouncer)
    plain = [shop.start("export", {"mark": f"b{number}"}) for number in range(10)]
    assert {shop.result(job_id)["status"] for job_id in plain} == {"success"}
    script = invoke("reserve", "c", until="go"), undo("release", "c"), invoke("pay", "c"), ["fail"]
    job_id = shop.order(*script)
    shop.noted("c", "reserve")
    killed, shop.gateway = shop.gateway, shop.another_gateway()
    killed.process.kill()
    shop.let_go("go")
    shop.answer(job_id)
    assert shop.result(job_id)["error"]["details"]["undone"] == [{"skill": "release"}]
    assert shop.ledger("c") == ["reserve", "pay", "release"]


def test_an_outage_refuses_new_jobs_and_only_delays_running_ones(own_postgres, mesh):
    shop = Shop(mesh, store=own_postgres.url)
    durable = shop.order(invoke("reserve", "d", until="go"), invoke("charge", "d"))
    plain = shop.start("charge", {"mark": "e", "until": "go"})
    shop.noted("d", "reserve")
    shop.noted("e", "charge")

    own_postgres.stop()
    shop.let_go("go")
    for name, arguments in {
        "order": {"script": [invoke("reserve", "f")]},
        "charge": {"mark": "f"},
    }.items():
        reply = shop.gateway.request("POST", f"/v1/skills/{name}/jobs", {"arguments": arguments})
        assert (reply.code, reply.json["error"]["retryable"]) == ("unavailable", True)
    # A step that cannot be put on record is not sent.
    assert shop.ledger("d") == ["reserve"]

    own_postgres.start()
    eventually(lambda: shop.gateway.get("/v1/jobs").status == 200)
    assert shop.result(durable)["status"] == shop.result(plain)["status"] == "success"
    later = shop.order(invoke("reserve", "g"))
    assert shop.result(later)["status"] == "success"
    assert [shop.ledger(mark) for mark in "def"] == [["reserve", "charge"], ["charge"], []]
    assert {job["id"] for job in shop.gateway.get("/v1/jobs").json["jobs"]} == {
        durable,
        plain,
        later,
    }
