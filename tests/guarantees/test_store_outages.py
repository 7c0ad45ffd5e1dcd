"""PostgreSQL goes down in the middle of a call."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.guarantees.scenario import calls_counted, serve_stable, spec
from tests.support.probes import runs
from tools.harness.postgres import Postgres
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

# Holds a write after its key is claimed and before it is sent.
STALL_INTENTS = """
CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_sleep(120); RETURN NEW; END';
CREATE TRIGGER stall BEFORE INSERT ON audit
    FOR EACH ROW WHEN (NEW.outcome = 'started') EXECUTE FUNCTION stall();
"""
STALLED = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as started:
        yield started


@pytest.fixture(scope="module")
def module_gateway(module_mesh, postgres):
    gateway = module_mesh.gateway(store=postgres.url)
    steps = dict.fromkeys(("charge", "ship", "refund"), "1")
    order = spec("order", effect="write", timeout=120, depends_on=steps)
    serve_stable(module_mesh, gateway, order, *(spec(name, effect="write") for name in steps))
    return gateway


@pytest.fixture
def gateway(module_gateway):
    """Once it has noticed that the last test's outage is over."""
    eventually(lambda: module_gateway.invoke("charge").code == "success")
    return module_gateway


def order_into_an_outage(mesh, gateway, postgres, name, *, refund, until):
    """The store is down from just after the charge until `until(call)` holds. Gives the error."""
    steps = [
        ["invoke", "charge", f"{name}-charge"],
        *([["compensate", "refund", f"{name}-refund"]] if refund else []),
        ["wait_for_file", name],
        ["invoke", "ship", f"{name}-ship"],
    ]
    with ThreadPoolExecutor() as threads:
        call = threads.submit(gateway.invoke, "order", {"steps": steps})
        eventually((mesh.folder / f"{name}-awaited").exists)
        postgres.stop()
        try:
            mesh.write(name, "")
            eventually(lambda: until(call))
        finally:
            postgres.start()
    error = call.result().json["error"]
    assert (len(runs(mesh, f"{name}-charge")), runs(mesh, f"{name}-ship")) == (1, [])
    assert error["retryable"] is False
    for untruth in ("nothing was done", "try again"):
        assert untruth not in error["message"].lower()
    return error


def test_an_undo_is_retried_until_the_store_is_back(module_mesh, gateway, postgres):
    def refusals():
        return calls_counted(gateway, skill="refund", outcome="unavailable")

    # With the pauses between them, six tries take about three seconds.
    enough = refusals() + 6
    error = order_into_an_outage(
        *(module_mesh, gateway, postgres, "brief"),
        refund=True,
        until=lambda call: call.done() or refusals() >= enough,
    )
    assert len(runs(module_mesh, "brief-refund")) == 1
    assert error["details"]["undone"] == [{"skill": "refund"}]
    assert "still in effect" not in error["message"].lower()


@pytest.mark.parametrize(
    ("name", "refund", "words"),
    [
        pytest.param("final", False, "Still in effect: charge.", id="it has no undo"),
        pytest.param("long", True, "The undo by refund failed", id="its undo runs out of time"),
    ],
)
def test_a_workflow_cut_off_from_the_store_says_what_is_still_in_effect(
    module_mesh, gateway, postgres, name, refund, words
):
    error = order_into_an_outage(
        module_mesh, gateway, postgres, name, refund=refund, until=lambda call: call.done()
    )
    assert runs(module_mesh, f"{name}-refund") == []
    assert words in error["message"]
    assert "Still in effect: charge" in error["message"]


@pytest.mark.parametrize("gateway_dies", [False, True], ids=["gateway lives", "gateway dies"])
def test_a_keyed_write_that_meets_a_restart_before_it_is_sent_leaves_its_key_free(
    module_mesh, gateway, postgres, gateway_dies
):
    key = f"unsent-{gateway_dies}"
    first = module_mesh.gateway(store=postgres.url) if gateway_dies else gateway
    first.wait_for("charge")

    def send(through):
        return through.invoke("charge", {"id": key}, {"Idempotency-Key": key})

    with ThreadPoolExecutor() as threads:
        with psycopg.connect(postgres.url, autocommit=True) as sql:
            sql.execute(STALL_INTENTS)
            call = threads.submit(send, first)
            eventually(lambda: sql.execute(STALLED).fetchall())
        postgres.stop()
        error = call.result().json["error"]
    if gateway_dies:
        first.process.kill()
    postgres.start()
    with psycopg.connect(postgres.url, autocommit=True) as sql:
        sql.execute("DROP FUNCTION stall CASCADE")
    assert (error["code"], error["retryable"], runs(module_mesh, key)) == ("unavailable", True, [])

    def final_reply():
        reply = send(gateway)
        return not (reply.json["error"] or {}).get("retryable") and reply

    assert eventually(final_reply).code == "success"
    assert len(runs(module_mesh, key)) == 1
