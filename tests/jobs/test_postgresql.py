import pytest

from tests.jobs.conftest import Shop, invoke


@pytest.mark.slow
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
