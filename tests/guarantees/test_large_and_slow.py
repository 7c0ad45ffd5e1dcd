"""Large values, clients that stall and a store that is locked."""

import asyncio
import gzip
import json
import resource
import socket
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import grpc
import psutil
import pytest

import tools.stress
from skillway import Client
from skillway.protos import gateway_pb2 as pb
from skillway.protos import gateway_pb2_grpc
from tests.guarantees.scenario import serve_stable, spec
from tools.harness.processes import eventually
from tools.stress.load import batch

MB = 1_000_000
STRESS = Path(tools.stress.__file__).parent


@pytest.fixture(scope="module")
def gateway(module_mesh):
    config = module_mesh.write("small.yaml", f"limits: {{bytes_in_flight: {20 * MB}}}")
    gateway = module_mesh.gateway("--config", config)
    module_mesh.serve(STRESS / "skills.py", STRESS / "bystander_skills.py")
    for name in ("export", "hello", "blob", "save", "wait"):
        gateway.wait_for(name)
    return gateway


@pytest.fixture(scope="module")
def roomy(module_mesh, gateway):
    """With the default limits."""
    return module_mesh.gateway()


@pytest.fixture
def stub(roomy):
    with grpc.insecure_channel(roomy.grpc, [("grpc.max_receive_message_length", -1)]) as channel:
        yield gateway_pb2_grpc.GatewayServiceStub(channel)


def connect(address):
    host, _, port = address.rpartition(":")
    return socket.create_connection((host, int(port)), 60)


def holds_nothing(gateway):
    return "\nskillway_bytes_in_flight 0.0\n" in gateway.get("/metrics").text


def test_a_batch_of_writes_gets_every_result_although_they_exceed_the_budget(gateway):
    sizes = range(2 * MB, 2 * MB + 16)
    body = batch(("export", {"mark": "m", "size": size}) for size in sizes)
    reply = gateway.request("POST", "/v1/tool_calls", body).json
    assert [result["data"] for result in reply["results"]] == ["x" * size for size in sizes]
    assert [len(message["content"]) - 2 for message in reply["messages"]] == [*sizes]
    eventually(lambda: holds_nothing(gateway))


def test_a_grpc_batch_says_which_results_its_reply_cannot_hold(roomy, stub):
    large = pb.ToolCall(name="blob", arguments_json=json.dumps({"size": 4 * MB}))
    request = pb.RunToolCallsRequest(tool_calls=[*[large] * 9, pb.ToolCall(name="hello")])
    errors = [result.error for result in stub.RunToolCalls(request).results]
    assert sorted(error.code for error in errors) == [""] * 9 + ["too_large"]
    assert "blob ran, but" in "".join(error.message for error in errors)
    eventually(lambda: holds_nothing(roomy))


def test_a_result_over_its_limit_is_too_large_and_not_overloaded(gateway):
    error = gateway.invoke("export", {"mark": "m", "size": 40 * MB}).json["error"]
    assert (error["code"], error["stage"]) == ("too_large", "output")


def test_a_reader_that_pauses_holds_no_memory_and_still_gets_its_whole_reply(gateway):
    body = json.dumps({"arguments": {"size": 4 * MB}})
    head = "POST /v1/skills/blob/invoke HTTP/1.0\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    with connect(gateway.http) as raw:
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        raw.sendall((head % len(body) + body).encode())
        raw.recv(1, socket.MSG_PEEK)
        eventually(lambda: holds_nothing(gateway))
        reply = raw.makefile("rb").read()
    assert json.loads(reply.partition(b"\r\n\r\n")[2])["data"] == "x" * (4 * MB + 1)


def test_past_the_budget_a_large_call_is_refused_unrun_and_a_small_one_is_served(gateway):
    head = b"POST /v1/tool_calls HTTP/1.1\r\nHost: localhost\r\nContent-Length: 3000000\r\n\r\n"
    with connect(gateway.http) as uploading:
        uploading.sendall(head)
        eventually(lambda: not holds_nothing(gateway))
        error = gateway.invoke("save", {"text": "x" * MB}).json["error"]
        assert (error["code"], error["retryable"]) == ("overloaded", True)
        assert "limits.bytes_in_flight" in error["message"]
        assert gateway.invoke("save", {"text": "x" * 1000}).data == 1000
    assert gateway.invoke("save", {"text": "x" * MB}).data == MB


def test_a_compressed_body_is_read_up_to_the_limit(gateway):
    def send(text):
        body = gzip.compress(json.dumps({"arguments": {"text": text}}).encode())
        return gateway.request("POST", "/v1/skills/save/invoke", body, {"Content-Encoding": "gzip"})

    assert (send("abc").data, send("x" * 20 * MB).code) == (3, "too_large")


def test_a_request_of_very_many_values_is_refused_but_not_a_text_of_commas(gateway):
    def send(value):
        body = {"tool_calls": [{"function": {"name": "hello"}}], "more": value}
        return gateway.request("POST", "/v1/tool_calls", body)

    assert "600,000 JSON values" in send([0] * 700_000).text
    assert send('a,"b",' * 400_000).status == 200


def test_headers_may_be_as_large_as_a_token_with_many_groups(gateway, stub):
    padding = "x" * 30_000
    assert gateway.invoke("hello", headers={"X-Padding": padding}).code == "success"
    for _ in range(20):
        stub.Invoke(pb.InvokeRequest(skill="hello"), metadata=[("x-padding", padding)])


def test_headers_past_their_limit_are_refused_by_name_and_not_repeated(gateway):
    for count, size in (1, 70_000), (3, 30_000):
        reply = gateway.invoke(
            "hello", headers={f"X-{n}": "secret".ljust(size, "x") for n in range(count)}
        )
        assert (reply.code, "64 KiB" in reply.text, "secret" in reply.text) == (
            "too_large",
            True,
            False,
        )


def test_a_client_knows_that_an_oversize_grpc_request_did_not_run(gateway):
    with Client(gateway.grpc) as client:
        error = client.invoke("save", {"text": "x" * 18 * MB}).error
    assert (error.code, "limits.request_bytes" in error.message) == ("too_large", True)


def test_large_writes_that_end_together_all_have_their_outcome_in_the_audit_log(roomy):
    gateway, user = roomy, {"X-User-Id": "bulk"}
    arguments = {"text": "x" * 900_000, "seconds": 1}
    with ThreadPoolExecutor(64) as threads:
        told = Counter(
            threads.map(lambda _: gateway.invoke("save", arguments, user).code, range(64))
        )
    assert "success" in told
    pages = [gateway.get("/v1/audit?user=bulk&limit=1000").json]
    while cursor := pages[-1]["cursor"]:
        pages.append(gateway.get(f"/v1/audit?user=bulk&limit=1000&cursor={cursor}").json)
    outcomes = [r["outcome"] for page in pages for r in page["records"]]
    assert Counter(outcomes) == told
    assert len(pages) > 5


def test_reads_are_served_while_another_program_holds_the_write_lock(module_mesh, gateway):
    earlier = {"Idempotency-Key": "earlier"}
    first = gateway.invoke("wait", {}, earlier).json
    eventually(lambda: gateway.invoke("wait", {}, earlier).json == first)
    with closing(sqlite3.connect(module_mesh.folder / "store.db", 30)) as other:
        other.execute("BEGIN IMMEDIATE")
        during = gateway.invoke("wait", {}, {"Idempotency-Key": "during"}).json
        assert during["status"] == "success"
        assert gateway.invoke("hello", session="one").code == "success"
        # Had they waited, the store would have timed out and the gateway said so.
        assert "The store failed" not in gateway.process.log
        eventually(lambda: gateway.invoke("wait", {}, earlier).json == first)


def test_an_answered_calls_password_is_gone_from_the_stores_files(module_mesh, gateway):
    schema = {"type": "object", "properties": {"password": {"type": "string", "writeOnly": True}}}
    serve_stable(module_mesh, gateway, spec("sign_in", confirm=True, input_schema=schema))

    def is_stored():
        return any(b"tr0ub4dor" in f.read_bytes() for f in module_mesh.folder.glob("store.db*"))

    held = gateway.invoke("sign_in", {"password": "tr0ub4dor"}).json["error"]["approval_id"]
    assert is_stored()
    gateway.request("POST", f"/v1/approvals/{held}", {"approve": True})
    eventually(lambda: not is_stored(), 20)


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux")
def test_silent_connections_make_way_when_files_run_short(mesh):
    gateway = mesh.gateway()
    psutil.Process(gateway.process.pid).rlimit(resource.RLIMIT_NOFILE, (200, 200))
    with ExitStack() as stack:
        for _ in range(10):
            for _ in range(30):
                stack.enter_context(connect(gateway.http))
            assert gateway.get("/v1/skills").status == 200


@pytest.mark.slow
def test_clients_that_stall_are_cut_off_but_an_idle_connection_stays(gateway):
    post = b"POST /v1/skills/blob/invoke HTTP/1.1\r\nHost: localhost\r\nContent-Length: 32\r\n\r\n"
    with ExitStack() as stack:
        idle, reader, silent, header, body = (
            stack.enter_context(connect(gateway.http)) for _ in range(5)
        )
        idle.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        eventually(lambda: b"{" in idle.recv(4096) or None)
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        reader.sendall((post + b'{"arguments": {"size": 4000000}}') * 4)
        header.sendall(post[:40])
        body.sendall(post)
        assert (silent.recv(1), header.recv(1)) == (b"", b"")
        assert b"did not arrive within 30 s" in body.makefile("rb").read()
        port = reader.getsockname()[1]
        process = psutil.Process(gateway.process.pid)
        eventually(lambda: all(c.raddr[1:] != (port,) for c in process.net_connections()))
        idle.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert b" 200 " in idle.recv(4096)


@pytest.mark.slow
def test_a_grpc_client_that_never_reads_its_reply_is_cut_off(gateway):
    request = pb.InvokeRequest(skill="blob", arguments_json=json.dumps({"size": 2 * MB}))

    async def ask_and_never_read():
        async with grpc.aio.insecure_channel(
            gateway.grpc, [("grpc.http2.bdp_probe", 0)]
        ) as channel:
            method = channel.unary_stream("/skillway.v1.GatewayService/Invoke")
            call = method(request.SerializeToString())
            await call.initial_metadata()
            assert not holds_nothing(gateway)
            await asyncio.to_thread(eventually, lambda: holds_nothing(gateway))

    asyncio.run(ask_and_never_read())
