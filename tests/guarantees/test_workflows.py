"""What a workflow that fails or waits leaves behind, and what is said of it."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from skillway.protos import gateway_pb2, gateway_pb2_grpc
from tests.guarantees.scenario import serve_stable, spec
from tests.support.scripted_model import call, calls
from tools.harness.processes import eventually

STEPS = {"charge": "1", "reserve": "1", "release": "1", "pay": "1"}
SKILLS = (
    *(spec(name, effect="write") for name in ("charge", "reserve", "release")),
    spec("pay", effect="write", confirm=True),
    spec("sync", effect="idempotent"),
    spec("order", effect="write", depends_on=STEPS),
)


@pytest.fixture(scope="module")
def gateway(module_mesh, model):
    gateway = module_mesh.gateway("--model-url", model.url, "--model", "scripted")
    serve_stable(module_mesh, gateway, *SKILLS)
    return gateway


def runs(mesh, call_id):
    return (mesh.folder / "runs").read_text().count(f"start {call_id} ")


def test_a_workflow_that_was_undone_in_part_says_so_and_is_not_run_again(
    module_mesh, gateway, model
):
    steps = [
        ["invoke", "charge", "once"],
        ["invoke", "reserve", "r"],
        ["compensate", "release", "r"],
    ]
    order = calls(call("order", {"steps": steps, "end": "decline"}))
    model.script(order, order, "Sorry.")
    body = {"model": "scripted", "messages": [{"role": "user", "content": "Order it."}]}
    assert gateway.request("POST", "/v1/chat/completions", body).status == 200
    first, second = (json.loads(result)["error"] for result in model.results())
    assert "Undone only in part, by release. A step that had no undo" in first["message"]
    assert (second["code"], runs(module_mesh, "once")) == ("conflict", 1)


def test_a_workflow_that_was_undone_whole_says_so(gateway):
    steps = [["invoke", "reserve", "r"], ["compensate", "release", "r"]]
    error = gateway.invoke("order", {"steps": steps, "end": "decline"}).json["error"]
    assert error["message"] == "Declined. It had run reserve. Already undone by release."


@pytest.mark.parametrize(("end", "waiting"), [("decline", 0), (None, 1)])
def test_a_held_step_can_be_answered_only_once_its_workflow_has_succeeded(
    module_mesh, gateway, end, waiting
):
    go = f"go-{end}"
    steps = [["try", "pay", go], ["wait_for_file", go]]
    with ThreadPoolExecutor() as threads:
        ordering = threads.submit(gateway.invoke, "order", {"steps": steps, "end": end})
        eventually((module_mesh.folder / f"{go}-awaited").exists)
        assert go not in gateway.get("/v1/approvals").text
        (module_mesh.folder / go).touch()
        ordering.result()
    assert gateway.get("/v1/approvals").text.count(go) == waiting


def test_repeats_of_a_held_call_ask_a_person_once(module_mesh, gateway):
    def ask():
        return gateway.invoke("pay", {"id": "asked"}, {"Idempotency-Key": "asked"})

    (held,) = {ask().json["error"]["approval_id"] for _ in range(2)}
    assert gateway.request("POST", f"/v1/approvals/{held}", {"approve": True}).code == "success"
    assert (ask().code, runs(module_mesh, "asked")) == ("success", 1)


def test_a_refused_repeat_does_not_deny_what_the_first_call_started(gateway):
    def send():
        return gateway.invoke("sync", {"end": "crash"}, {"Idempotency-Key": "k"}).json["error"]

    assert send()["retryable"]
    assert gateway.request("POST", "/v1/skills/sync/disable", {}).status == 200
    message = send()["message"]
    assert "may have taken effect" in message
    assert "Nothing was done" not in message


def test_the_longest_key_serves_a_whole_batch(module_mesh, gateway):
    body = {"tool_calls": [call("charge", {"id": "batch"}) for _ in range(12)]}
    for _ in range(2):
        reply = gateway.request("POST", "/v1/tool_calls", body, {"Idempotency-Key": "k" * 256})
        assert [result["status"] for result in reply.json["results"]] == ["success"] * 12
    assert runs(module_mesh, "batch") == 12


@pytest.mark.slow
def test_a_chat_over_grpc_can_run_a_workflow_while_its_gateway_shuts_down(mesh, model):
    gateway = mesh.gateway("--model-url", model.url, "--model", "scripted", "--drain-notice", "0")
    serve_stable(mesh, gateway, *SKILLS)

    def after_sigterm(_):
        gateway.process.signal(signal.SIGTERM)

        def closed():
            try:
                gateway.get("/healthz")
            except OSError:
                return True
            return False

        eventually(closed)
        return calls(call("order", {"steps": [["invoke", "charge", "late"]]}))

    model.script(after_sigterm, "Done.")
    request = gateway_pb2.ChatRequest(
        model="scripted", messages=[{"role": "user", "content": "Go"}]
    )
    with grpc.insecure_channel(gateway.grpc) as channel:
        list(gateway_pb2_grpc.GatewayServiceStub(channel).Chat(request, timeout=60))
    assert runs(mesh, "late") == 1
