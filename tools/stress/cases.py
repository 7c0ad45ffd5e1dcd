"""The stress cases. Each returns the outcomes that it got, and raises on a wrong answer."""

import asyncio
import gzip
import secrets
import sqlite3
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import cache

import msgspec

from skillway.protos import gateway_pb2 as pb
from tools.stress.load import Load, Outcomes, batch, encode, outcomes_in, together

MB = 1_000_000
CASES: dict[str, Callable[[Load], Awaitable[Outcomes]]] = {}


def case(function):
    CASES[function.__name__] = function
    return function


@cache
def rows(size: int) -> msgspec.Raw:
    return msgspec.Raw(encode([{"id": n % 10, "name": "a"} for n in range(size // 20)]))


def mcp(method: str, **params) -> bytes:
    return encode({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


@case
async def deep_tree_with_a_wrong_leaf(load):
    tree = {"field": "a", "equals": "many"}
    for _ in range(20):
        tree = {"all": [tree]}
    alone = await load.invoke(32, "find", {"where": tree})
    return alone + await load.send("/v1/tool_calls", batch([("find", {"where": tree})] * 128))


@case
async def backtracking_pattern(load):
    hosts = [f"service-{n}.eu-west-1.internal.example.com:443" for n in range(150)]
    return await load.send("/v1/tool_calls", batch([("ping", {"hosts": hosts})] * 32))


@case
async def rows_beside_a_secret(load):
    return await load.invoke(8, "upload", {"rows": rows(MB), "password": "hunter2"})


@case
async def unknown_names(load):
    body = batch((f"team{n}_reprot_{n}_of_the_year", {}) for n in range(128))
    return await together(4, lambda _: load.send("/v1/tool_calls", body))


@case
async def batch_of_large_results(load):
    return await load.send("/v1/tool_calls", batch([("blob", {"size": 4 * MB})] * 48))


@case
async def batch_of_writes_with_large_results(load):
    mark = secrets.token_hex(4)
    outcomes = await load.send(
        "/v1/tool_calls", batch([("export", {"mark": mark, "size": 4 * MB})] * 48)
    )
    ledger = load.mesh.folder / "exports"
    ran = ledger.read_text().count(mark) if ledger.exists() else 0
    assert ran == outcomes["success"], f"{ran} writes ran"
    return outcomes


@case
async def grpc_batches_of_large_results(load):
    calls = [pb.ToolCall(id="1", name="blob", arguments_json=f'{{"size": {4 * MB}}}')] * 16
    return await load.rpc(3, "RunToolCalls", pb.RunToolCallsRequest(tool_calls=calls))


@case
async def large_results_with_a_wide_character(load):
    return await load.invoke(48, "blob", {"size": 4 * MB, "first": "\N{GRINNING FACE}"})


@case
async def large_results_of_small_rows(load):
    by_mcp = mcp("tools/call", name="table", arguments={"rows": 500_000})
    plain = await load.invoke(8, "table", {"rows": 500_000})
    return plain + await together(4, lambda _: load.send("/mcp", by_mcp))


@case
async def readers_that_stall(load):
    body = encode({"arguments": {"size": 4 * MB}})
    return await load.stall(105, load.raw_request("/v1/skills/blob/invoke", body))


@case
async def repeats_of_a_large_result(load):
    arguments, key = {"mark": "repeated", "size": 4 * MB}, secrets.token_hex(4)
    await load.invoke(1, "export", arguments, Idempotency_Key=key)
    return await load.invoke(128, "export", arguments, Idempotency_Key=key)


@case
async def listings_that_are_not_read(load):
    return await load.stall(64, load.raw_request("/v1/tools", None))


@case
async def many_listings(load):
    paths = [("/v1/skills", None), ("/v1/tools", None), ("/mcp", mcp("tools/list"))]
    return await together(48, lambda n: load.send(*paths[n % 3]))


@case
async def large_requests(load):
    body = batch([("count", {"rows": rows(800_000), "seconds": 1})] * 16)
    return await together(16, lambda _: load.send("/v1/tool_calls", body))


@case
async def many_calls_of_small_rows(load):
    by_mcp = mcp("tools/call", name="count", arguments={"rows": rows(MB), "seconds": 1})
    plain = await load.invoke(64, "count", {"rows": rows(MB), "seconds": 1})
    return plain + await together(32, lambda _: load.send("/mcp", by_mcp))


@case
async def requests_of_tiny_values(load):
    values = b"[" + b"{}," * 5 * MB + b"{}]"
    tool_calls = await together(
        4, lambda _: load.send("/v1/tool_calls", b'{"tool_calls":%s}' % values)
    )
    return tool_calls + await together(
        4, lambda _: load.send("/v1/chat/completions", b'{"messages":%s}' % values)
    )


@case
async def compressed_requests(load):
    body = gzip.compress(b" " * 200 * MB, 1)
    return await together(16, lambda _: load.send("/v1/tool_calls", body, Content_Encoding="gzip"))


@case
async def oversize_grpc_messages(load):
    return await load.rpc(
        16, "Invoke", pb.InvokeRequest(skill="save", arguments_json=" " * 60 * MB)
    )


@case
async def large_grpc_messages(load):
    call = pb.ToolCall(id="1", name="save", arguments_json=encode({"text": "x" * MB}).decode())
    return await load.rpc(48, "RunToolCalls", pb.RunToolCallsRequest(tool_calls=[call] * 16))


@case
async def large_writes_and_their_audit(load):
    user, outcomes = secrets.token_hex(4), Counter()
    for _ in range(6):
        outcomes += await load.invoke(
            64, "save", {"text": "x" * 900_000, "seconds": 0.5}, X_User_Id=user
        )
    logged, cursor = Counter(), ""
    while cursor is not None:
        page = msgspec.json.decode(
            await load.request(f"/v1/audit?user={user}&limit=1000&cursor={cursor}")
        )
        if "error" not in page:
            logged.update(record["outcome"] for record in page["records"])
            cursor = page["cursor"]
    assert logged == outcomes, f"the audit log has {logged}"
    return outcomes


@case
async def slow_calls_in_batches(load):
    body = batch([("wait", {"seconds": 3})] * 128)
    return await together(8, lambda _: load.send("/v1/tool_calls", body))


@case
async def process_that_stops_reading(load):
    blocking = asyncio.ensure_future(load.invoke(1, "block", {"seconds": 6}))
    await asyncio.sleep(0.2)
    return await load.invoke(400, "block", {"text": "x" * 16_000}) + await blocking


@case
async def silent_connections(load):
    by_http, by_grpc = await asyncio.gather(
        load.stall(1100, b""), load.stall(1100, b"", load.gateway.grpc)
    )
    return by_http + by_grpc


@case
async def requests_that_never_end(load):
    headers = load.stall(
        300, b"POST /v1/tool_calls HTTP/1.1\r\n" + b"X-Long: %s\r\n" % (b"x" * 60_000) * 100
    )
    bodies = load.stall(100, load.raw_request("/v1/tool_calls", b" " * MB, 16 * MB))
    return sum(await asyncio.gather(headers, bodies), Counter())


@case
async def locked_store(load):
    with closing(
        sqlite3.connect(load.mesh.folder / "store.db", 60, check_same_thread=False)
    ) as other:
        await asyncio.to_thread(other.execute, "BEGIN IMMEDIATE")
        await asyncio.sleep(3)
        return outcomes_in(await load.request("/v1/tools?session=locked"))
