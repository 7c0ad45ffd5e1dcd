"""What one caller does has no effect on the others, and every call is accounted for."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from skillway import Client
from tests.guarantees.scenario import (
    calls_counted,
    rollout,
    serve,
    serve_stable,
    served_by,
    spec,
    split,
    start_rollout,
)
from tests.support.probes import runs, tool_call
from tools.harness.processes import eventually

CONFIG = """
callers:
  ops: {key_env: OPS_KEY, roles: [operator]}
  shop: {key_env: SHOP_KEY, roles: [user], rate_limits: {refund: 1/hour, price: 10/hour}}
roles:
  operator: {skills: ["*"], admin: true, metrics: true}
  user: {skills: ["*"]}
limits: {request_bytes: 10000, arguments_bytes: 5000}
"""
OPS, SHOP = "ops-key-" + "0" * 24, "shop-key-" + "0" * 24


@pytest.fixture(scope="module")
def gateway(module_mesh):
    config = module_mesh.write("config.yaml", CONFIG)
    return module_mesh.gateway("--config", config, key=OPS, env={"OPS_KEY": OPS, "SHOP_KEY": SHOP})


def give_up_on(gateway, name, calls, **body):
    def send(_):
        arguments = {"id": name, "end": "hang"}
        return gateway.invoke(name, arguments, {"X-Timeout": "0.6"}, key=SHOP, **body).code

    with ThreadPoolExecutor(calls) as threads:
        assert set(threads.map(send, range(calls))) == {"timeout"}


def test_a_callers_short_deadlines_move_no_calls_off_the_stable_version(module_mesh, gateway):
    stable = serve_stable(module_mesh, gateway, spec("report"))
    serve(module_mesh, gateway, spec("report", "1.1.0"))
    split(gateway, "report", {"1.0.0": 99, "1.1.0": 1})
    while runs(module_mesh, "report").count(stable.pid) < 5:
        give_up_on(gateway, "report", 5)
    # By chance, this fails less than once in a billion runs.
    assert served_by(gateway, "report", 80)["1.0.0"] >= 70
    assert not gateway.versions("report")["1.0.0"]["instances"][0]["ejected"]


def test_short_deadlines_on_a_named_canary_do_not_count_against_it(module_mesh, gateway):
    # One process for both versions, so that a busy machine slows them alike.
    serve(module_mesh, gateway, spec("lookup"), spec("lookup", "1.1.0"))
    split(gateway, "lookup", {"1.0.0": 100})
    start_rollout(gateway, "lookup", "1.1.0", steps=[50, 100])
    while len(runs(module_mesh, "lookup")) < 5:
        give_up_on(gateway, "lookup", 5, version="1.1.0")
    served = served_by(gateway, "lookup", 80)
    assert served.keys() == {"1.0.0", "1.1.0"}

    def judged():
        status = rollout(gateway, "lookup")
        counts = [status["evidence"][arm]["count"] for arm in ("stable", "canary")]
        return (status["state"] != "running" or sum(counts) >= 80) and status

    status = eventually(judged)
    assert status["state"] == "running", status["reason"]
    [faults] = [signal for signal in status["evidence"]["signals"] if signal["name"] == "faults"]
    assert (faults["canary"]["bad"], faults["canary"]["total"]) == (0, served["1.1.0"])


def test_a_compensation_neither_spends_nor_meets_the_callers_rate_limit(module_mesh, gateway):
    order = spec("order", effect="write", depends_on={"refund": "1"})
    serve_stable(module_mesh, gateway, spec("refund", effect="write"), order)

    def fail_an_order(call_id):
        arguments = {"steps": [["compensate", "refund", call_id]], "end": "decline"}
        details = gateway.invoke("order", arguments, key=SHOP).json["error"]["details"]
        assert (details["undone"], len(runs(module_mesh, call_id))) == ([{"skill": "refund"}], 1)

    fail_an_order("within-the-limit")
    own = [gateway.invoke("refund", key=SHOP).code for _ in range(2)]
    assert own == ["success", "rate_limited"]
    fail_an_order("past-the-limit")


def test_a_shadow_copys_nested_calls_spend_no_callers_rate_limit(module_mesh, gateway):
    fields = {"does": {"steps": [["invoke", "price", "priced"]]}, "depends_on": {"price": "1"}}
    serve_stable(module_mesh, gateway, spec("price"), spec("quote", **fields))
    serve(module_mesh, gateway, spec("quote", "1.1.0", **fields))
    start_rollout(gateway, "quote", "1.1.0", shadow=True)
    for sent in range(1, 11):
        assert gateway.invoke("quote", key=SHOP).code == "success"
        # The last copy runs when the limit is already spent.
        eventually(lambda: len(runs(module_mesh, "priced")) == 3 * sent)  # noqa: B023
    assert gateway.invoke("price", key=SHOP).code == "rate_limited"


def test_the_key_that_a_skill_gets_is_unique_to_caller_user_and_skill(module_mesh, gateway):
    serve_stable(module_mesh, gateway, spec("pay", effect="write"), spec("tip", effect="write"))
    senders = [
        ("pay", SHOP, {"X-User-Id": "ada"}),
        ("pay", SHOP, {"X-User-Id": "bob"}),
        ("pay", SHOP, {}),
        ("pay", OPS, {"X-User-Id": "ada"}),
        ("tip", SHOP, {"X-User-Id": "ada"}),
    ]
    keys = {
        gateway.invoke(name, {}, {"Idempotency-Key": "1", **user}, key=key).data["key"]
        for name, key, user in senders
    }
    assert len(keys - {"1", None}) == len(senders)


def by_invoke(gateway, key, arguments):
    gateway.invoke("counted", arguments, key=key)


def by_tool_calls(gateway, key, arguments):
    body = {"tool_calls": [tool_call("counted", arguments)]}
    gateway.request("POST", "/v1/tool_calls", body, key=key)


def by_mcp(gateway, key, arguments):
    params = {"name": "counted", "arguments": arguments}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    gateway.request(
        "POST", "/mcp", body, {"Accept": "application/json, text/event-stream"}, key=key
    )


def by_grpc(gateway, key, arguments):
    with Client(gateway.grpc, api_key=key) as client:
        client.invoke("counted", arguments)


@pytest.fixture(scope="module")
def counted_skill(module_mesh, gateway):
    serve_stable(module_mesh, gateway, spec("counted"))


@pytest.mark.usefixtures("counted_skill")
@pytest.mark.parametrize("send", [by_invoke, by_tool_calls, by_mcp, by_grpc])
@pytest.mark.parametrize(
    ("outcome", "key", "size"),
    [("unauthenticated", "wrong", 0), ("too_large", SHOP, 100_000)],
    ids=["unauthenticated", "too_large"],
)
def test_a_call_that_a_front_refuses_is_counted_once(gateway, send, outcome, key, size):
    before = calls_counted(gateway, outcome=outcome)
    send(gateway, key, {"text": "x" * size})
    assert eventually(lambda: calls_counted(gateway, outcome=outcome) - before, 10) == 1
